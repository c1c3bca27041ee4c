"""A norm squares its input, and float16 holds no square of a number over 256.

One factor for the whole tensor would not do: beside a token with values of thousands, the others' squares would vanish.
"""

from contextlib import suppress

from qcompiler.analysis.extremes import finite_ranges
from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.support.errors import UsageError
from qcompiler.target.target import Context, Stage, graph_pass

_LOUDEST = 32.0  # beside the variance of a row that reaches this, epsilon is nothing
_NORMS = ops.NORMS | {"GroupNormalization", "InstanceNormalization", "LpNormalization"}


@graph_pass("steady-norms", Stage.CANONICALIZE)
def steady_norms(graph: Graph, context: Context) -> None:
    """Scale each loud row down before a norm squares it, unless calibration shows that there is none."""
    norms = {node for node in graph.nodes if node.op in _NORMS and not any(map(node.wants, (1, 2)))}
    if not context.data.synthetic:
        inputs = dict.fromkeys(node.inputs[0] for node in graph.nodes if node in norms)
        with suppress(UsageError, *RUNTIME_ERRORS):  # ONNX Runtime may lack an op that is yet to be rewritten
            ranges = finite_ranges(graph, list(inputs), context.data)
            norms = {node for node in norms if ranges[node.inputs[0]].peak > 2 * _LOUDEST}

    def steady(b: Builder, node: Node) -> Replacement:
        if node not in norms:
            return None
        x = node.inputs[0]
        excess = b.Clip(b.Mul(b.ReduceMax(b.Abs(x), _axes(node)), 1 / _LOUDEST), 1.0)
        return b.again(node, b.Div(x, excess), *node.operands[1:])

    rewrite(graph, steady)


def _axes(node: Node) -> list[int]:
    """Along these, one factor on the input leaves the output as it is."""
    rank = node.inputs[0].rank
    if node.op == "LpNormalization":
        return [node.attr("axis")]
    first = node.attr("axis") % rank if node.op in ops.NORMS else 1 if node.op == "GroupNormalization" else 2
    return list(range(first, rank))
