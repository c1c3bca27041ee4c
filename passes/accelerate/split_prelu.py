"""Neither CPU runtime has a quick PRelu in 8 bits. Its two sides, apart, round just as the whole does."""

from dataclasses import replace

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Quant, Replacement, Tensor, rewrite
from qcompiler.rewrites.codes import coded, with_qparams
from qcompiler.target.target import Context, Stage, graph_pass

_MOST_RATIO = 250  # of a Mul's steps, that XNNPACK takes


@graph_pass("split-prelu", Stage.ACCELERATE, level=1)
def split_prelu(graph: Graph, context: Context) -> None:
    """Write an 8-bit PRelu as max(x, 0) + slope * min(x, 0)."""
    rewrite(graph, _split)


def _split(b: Builder, node: Node) -> Replacement:
    if node.op != "PRelu" or node.precision is not Precision.INT8:
        return None
    (x, slope), result = node.inputs, node.output.quant
    if not (x.quant and slope.quant and result) or x.quant.step * slope.quant.step > _MOST_RATIO * result.step:
        return None
    codes = np.iinfo(x.quant.dtype)
    above, below = (_one_side(b, x, x.quant, zero_point) for zero_point in (codes.min, codes.max))
    return b.Add(above, with_qparams(b.Mul(below, slope), result))


def _one_side(b: Builder, x: Tensor, qparams: Quant, zero_point: int) -> Tensor:
    """With its zero at the first or the last code, a scale clamps there."""
    side = replace(qparams, zero_point=np.full_like(qparams.zero_point, zero_point))
    return with_qparams(b.Add(x, coded(b, qparams.quantize(0.0), qparams)), side)
