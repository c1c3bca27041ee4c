from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.ir import Builder, Graph
from qcompiler.ir.exporter import export, stored
from qcompiler.ir.sessions import RUNTIME_ERRORS


@graph_pass("observe-shapes", Stage.LAYOUT)
def observe_shapes(graph: Graph, context: Context) -> None:
    """Record each dynamic shape as it is on a sample, for runtimes that allocate before they see an input."""
    dynamic = [tensor for tensor in graph.values() if not tensor.is_static]
    if not dynamic:
        return
    feeds = context.data.example()
    for tensor in graph.inputs:
        tensor.example = None if tensor.is_static else feeds[tensor.name].shape
    probe = graph.copy()
    twins, b = dict(zip(graph.values(), probe.values())), Builder(probe)
    shapes = {tensor: b.Shape(twins[tensor]) for tensor in dynamic}
    probe.nodes += b.nodes
    try:
        results = export(probe, list(shapes.values())).session(optimize=False).run(None, stored(graph, feeds))
    except RUNTIME_ERRORS:  # synthetic inputs may not suit the model; verification says so
        return
    for tensor, shape in zip(shapes, results):
        tensor.example = tuple(map(int, shape))
