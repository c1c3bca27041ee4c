"""Qualcomm's NPU has no EXP of signed integers, and the others have none at all. All have LOGISTIC and RSQRT."""

import math

import numpy as np

from qcompiler.backend import Context, Graph, Precision, Quant, Stage, graph_pass
from qcompiler.backends.tflite.ops import RULES
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.respelling import Speller
from qcompiler.backends.tflite.versions import operand


@graph_pass("precise-exponentials", Stage.LEGALIZE)
def precise_exponentials(graph: Graph, context: Context) -> None:
    """Keep each Exp above int8 where that is allowed, since it takes seven operators that all round."""
    for node in graph.nodes:
        if node.op == "Exp":
            node.fragile = node.fragile or node.op


def exp_by_sigmoid(out: Speller, exp: Operator) -> Slot:
    """With `top` the most that the result can hold, and t = sigmoid(x - log(top)), it is top * t / (1 - t).

    Until the result saturates, t is at most a half, so the quotient is smooth.
    """
    x, y = operand(exp), exp.outputs[0]
    assert x.quant is not None and y.quant is not None
    precision, top = Precision.INT16 if y.dtype == np.int16 else Precision.INT8, y.quant.bounds[1]

    def reaching(end: float) -> Quant:
        return Quant.covering(min(end, 0), max(end, 0), y.dtype, symmetric=precision is Precision.INT16)

    def number(value: float) -> Slot:
        return out.const(reaching(value).quantize(value), y.dtype, reaching(value))

    def apply(code: str, operands: list[Slot], qparams: Quant) -> Slot:
        options = {"PotScaleInt16": False} if code == "SUB" else {}
        table = code.title() if code in ("MUL", "SUB") else ""
        return out.add(code, operands, out.like(y, quant=qparams), table, **options)

    # Further down, the result is under half a step. Any finer, and SUB could not rescale its operands.
    levels, coarsest = 2 ** (8 * y.dtype.itemsize), max(x.quant.step, reaching(math.log(top)).step)
    depth = max(math.log(2 * levels), levels * coarsest / RULES["Sub"].ratio[precision].most)
    logits = apply("SUB", [x, number(math.log(top))], reaching(-depth))
    t = apply("LOGISTIC", [logits], RULES["Sigmoid"].fixed[precision])
    root = apply("RSQRT", [apply("SUB", [number(1), t], reaching(1))], reaching(math.sqrt(2)))
    odds = apply("MUL", [apply("MUL", [t, root], reaching(math.sqrt(0.5))), root], reaching(1))
    return apply("MUL", [odds, number(top)], y.quant)
