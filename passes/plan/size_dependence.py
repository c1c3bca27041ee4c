from qcompiler.analysis.size_dependence import _SUMS, _UNKNOWN, made_from_sizes, pooled_over_sizes, size_degrees
from qcompiler.ir import Graph, Precision, Tensor, ops
from qcompiler.quantization.capability import assign, unquantized, warn_overruled
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context, Stage, graph_pass

_SUMS |= dict.fromkeys(("ReduceLogSum", "ReduceLogSumExp", "ReduceProd"), _UNKNOWN)


@graph_pass("avoid-dynamic-sizes", Stage.PLAN, needed_by=lambda options: "a file that is right at every size", order=50)
def avoid_dynamic_sizes(graph: Graph, context: Context) -> None:
    """Keep in float the nodes around values that change with a dynamic size, such as a sum over it."""
    if all(tensor.is_static for tensor in graph.values()):
        return
    sizes = made_from_sizes(graph)
    growing = {tensor for tensor, degree in size_degrees(graph, {}).items() if degree != 0}
    unscalable = {tensor for tensor in sizes | growing if tensor.is_activation and tensor.pinned is None}
    if context.target.integer_only:  # these never pass 1, and calibration gives them all of that range
        unscalable -= {tensor for tensor in unscalable if _is_probability(tensor)}
    for tensor in graph.outputs:
        if tensor in unscalable and tensor.storage is not None:
            raise CompileError(
                f"the output '{tensor.name}' changes with a dynamic size, so no one scale of {tensor.storage} holds "
                "it. Fix the sizes with --shape, or use --output-type float."
            )
    if not context.target.integer_only:
        unscalable |= {tensor for tensor in pooled_over_sizes(graph, sizes) if tensor.pinned is None}
    causes = {
        node: f"'{names[0]}' changes with a dynamic size, which --shape would fix"
        for node in graph.nodes
        if node.precision.static and (names := [t.name for t in ops.data_tensors(node) if t in unscalable])
    }
    warn_overruled(causes, context)
    for node, cause in causes.items():
        assign(node, unquantized(node, context) if ops.has_weights(node) else Precision.FLOAT, cause)


def _is_probability(tensor: Tensor) -> bool:
    while node := tensor.made_by(*ops.REARRANGEMENTS):
        tensor = node.inputs[0]
    return tensor.made_by("Softmax") is not None
