"""A norm squares its input. Beside a token with values of thousands, 16 bits leave nothing of the others' squares.

A norm ignores a factor on a whole row, so loud rows are first brought near the usual level, however roughly.
"""

from contextlib import suppress

from qcompiler.analysis.statistics import observe
from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, Tensor, ops, rewrite
from qcompiler.ir.probing import probe_copy
from qcompiler.ir.rewriting import insert
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.rewrites.decompositions.registry import keep_precise
from qcompiler.support.errors import UsageError
from qcompiler.target.target import Context, Stage, graph_pass

_STUDIED = 8  # samples
_UNEVEN = 4.0  # the loudest row's peak over a mean row's
_OVER_EPSILON = 1e3  # the least variance of a usual row, which the factor would otherwise change the result of


def _norms_are_in_int16(graph: Graph, context: Context) -> bool:
    target = context.target
    able = target.has_kernels(Precision.INT16, "Abs", "Add", "Mul", "ReduceMax", "Rsqrt")
    wanted = target.integer_only or target.scheme.precision is Precision.INT16
    return able and wanted and not (context.data.synthetic or graph.prequantized)


@graph_pass("level-norms", Stage.CANONICALIZE, level=2, order=190, applies=_norms_are_in_int16)
def level_norms(graph: Graph, context: Context) -> None:
    """Before an int16 LayerNorm or RMSNorm, scale down the rows that are far louder than the others."""
    norms = [node for node in graph.nodes if node.op in ops.NORMS and not any(map(node.wants, (1, 2)))]
    levels: dict[Node, float] = {}
    with suppress(UsageError, *RUNTIME_ERRORS):  # ONNX Runtime may lack an op that is yet to be rewritten
        levels = _usual_peaks(graph, [node for node in norms if node.inputs[0].shape is not None], context)

    def level(b: Builder, node: Node) -> Replacement:
        if node not in levels:
            return None
        root = b.Rsqrt(b.Add(b.Mul(_row_peaks(b, node, node.inputs[0]), 1 / levels[node]), 1.0))
        levelled = b.Mul(node.inputs[0], b.Mul(root, root))
        keep_precise(b, node)
        return b.again(node, levelled, *node.operands[1:])

    rewrite(graph, level, bodies=False)


def _row_peaks(b: Builder, norm: Node, x: Tensor) -> Tensor:
    return b.ReduceMax(b.Abs(x), list(range(norm.attr("axis") % x.rank, x.rank)))


def _usual_peaks(graph: Graph, norms: list[Node], context: Context) -> dict[Node, float]:
    """For the norms that some far louder row reaches."""
    (b, twins), peaks, after = probe_copy(graph), dict[Node, Tensor](), dict[Node, list[Node]]()
    for norm in (norm for norm in norms if norm.inputs[0].producer):
        x = twins[norm.inputs[0]]
        peaks[norm] = _row_peaks(b, norm, x)
        after.setdefault(x.inputs[0], []).extend(b.nodes)
        b.nodes = []
    insert(b.graph, {}, after)
    samples, found = context.data.fit.spread(_STUDIED), dict[Node, float]()
    seen = observe(b.graph, [(tensor, None) for tensor in peaks.values()], context.data, samples) if peaks else {}
    for norm, tensor in peaks.items():
        if (rows := seen.get((tensor, None))) and rows.high.item() > _UNEVEN * (usual := rows.mean.item()):
            width = norm.inputs[0].typical_size / max(tensor.typical_size, 1)
            found |= {norm: usual} if usual**2 / width > _OVER_EPSILON * norm.attr("epsilon") else {}
    return found
