from qcompiler.ir import Graph
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import probe_copy, stored
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("observe-shapes", Stage.LAYOUT, order=40)
def observe_shapes(graph: Graph, context: Context) -> None:
    """Record each dynamic shape as it is on a sample, for runtimes that allocate before they see an input."""
    dynamic = [tensor for tensor in graph.values() if not tensor.is_static]
    if not dynamic:
        return
    feeds = context.data.example()
    for tensor in graph.inputs:
        tensor.example = None if tensor.is_static else feeds[tensor.name].shape
    b, twins = probe_copy(graph)
    shapes = {tensor: b.Shape(twins[tensor]) for tensor in dynamic}
    b.graph.nodes += b.nodes
    try:
        results = export(b.graph, list(shapes.values())).session(optimize=False).run(None, stored(graph, feeds))
    except RUNTIME_ERRORS:  # synthetic inputs may not suit the model; verification says so
        return
    for tensor, shape in zip(shapes, results):
        tensor.example = tuple(map(int, shape))
