"""Division. The quantized DIV kernel gives garbage for quotients under half a step, so codes divide in int32."""

import math
from fractions import Fraction

import numpy as np

from qcompiler.backend import Node, Quant, Tensor
from qcompiler.backends.tflite.program import FUSABLE, Emitter, Slot, activation
from qcompiler.backends.tflite.table import INTEGER, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare

_ROUNDINGS = ("Cast", "Ceil", "Equal", "Floor", "Round")
_LARGEST_FACTOR = 2**16 - 1  # times an int16 code, it fits int32
_OPTIONS = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div"}


def _objection(node: Node) -> str | None:
    x, divisor = node.inputs
    if x.is_float and x.scalar == 1 and divisor.shape == node.output.shape:
        return "it is a reciprocal"
    # A product is off by an ulp, which matters only to what rounds it.
    sizing = node.fragile == "Resize" or (node.fragile and node.output.rank <= 1)  # positions, or a list of scales
    rounded = sizing or any(reader.op in _ROUNDINGS for reader in node.output.consumers)
    if divisor.value is None or not x.is_float or rounded:
        return None
    return "a product is faster" if (np.abs(divisor.value) > 1e-30).all() else None


@lowers(
    "Div",
    precisions=INTEGER,
    dtypes=types("float32 int32"),
    fuses=FUSABLE,
    max_rank=4,
    objects=_objection,
    risk="a small divisor magnifies its rounding",
)
def div(out: Emitter, node: Node) -> None:
    if node.output.quant:
        _divide_codes(out, node)
    else:
        out.add("DIV", node.inputs, node.outputs, "Div", FusedActivationFunction=activation(node))


def _divide_codes(out: Emitter, node: Node) -> None:
    (x, divisor), y = node.inputs, node.output

    def apply(code: str, like: Tensor, left: Slot, right: Slot | int) -> Slot:
        operands = [left, out.const(right) if isinstance(right, int) else right]
        return out.add(code, operands, [out.temporary(like, np.int32)], _OPTIONS.get(code, "MaximumMinimum"))

    above, below = (apply("SUB", t, out.codes(t), _zero(t)) for t in (x, divisor))
    vanished = out.add("EQUAL", [below, out.const(0)], [out.temporary(divisor, np.bool_)])
    nudge = out.add("CAST", [vanished], [out.temporary(divisor, np.int32)])
    below = apply("ADD" if _qparams(divisor).bounds[1] > 0 else "SUB", divisor, below, nudge)  # DIV stops at a zero

    gain, stride = _gain(2 * _qparams(x).step / _qparams(divisor).step / _qparams(y).step)
    halves = apply("DIV", y, apply("MUL", x, above, gain.numerator), apply("MUL", divisor, below, gain.denominator))
    strides = apply("SUB", y, halves, apply("DIV", y, halves, 2))  # DIV truncates; this rounds
    ends = _qparams(y).quantize(np.clip(_qparams(y).bounds, *node.marks.get("_clamp", (-np.inf, np.inf))))
    low, high = (int(end) - _zero(y) for end in ends)

    def clamp(values: Slot, least: int, most: int) -> Slot:
        return apply("MINIMUM", y, apply("MAXIMUM", y, values, least), most)

    steps = clamp(strides, math.floor(low / stride), math.ceil(high / stride))
    if stride > 1:
        steps = clamp(apply("MUL", y, steps, stride), low, high)
    out.add("CAST", [apply("ADD", y, steps, _zero(y))], [y])


def _gain(wanted: float) -> tuple[Fraction, int]:
    """A fraction whose terms overflow no product, and the whole factor that is left over."""
    wanted = min(wanted, 2 * _LARGEST_FACTOR**2)  # from here up, every quotient but zero saturates
    stride = math.ceil(wanted / _LARGEST_FACTOR)
    return Fraction(wanted / stride).limit_denominator(int(_LARGEST_FACTOR / max(wanted / stride, 1))), stride


def _qparams(tensor: Tensor) -> Quant:
    assert tensor.quant is not None
    return tensor.quant


def _zero(tensor: Tensor) -> int:
    return int(_qparams(tensor).zero_point.item())


declare("DIV", Versions(ranks={5: 2}))
