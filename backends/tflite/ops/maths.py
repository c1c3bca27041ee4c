"""Mathematical functions of one operand. Where no integer kernel is sound, a table lists every result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qcompiler.backend import Array, Node, Precision, Quant, Ratio
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import INTEGER, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare

UNDELEGATED = {Precision.INT8: 8.0}
SCALAR_BROADCAST_RANK = 5  # a lookup or a clamp broadcasts a scalar, which aborts older runtimes above this rank
_STEEP = "it is steep near zero"
_JUMPS = "rounding moves its jumps"
_PERIODIC = "8 bits are too few for its argument"
_KNEE_STEPS = 256  # int16 kernels interpolate between every 128th value, which is within 1% from here up


def look_up(out: Emitter, node: Node, function: Callable[[Array], Any]) -> None:
    """A quantized function of one operand, as a GATHER from its value at every code."""
    x, source, result = node.inputs[0], node.inputs[0].quant, node.output.quant
    assert source is not None and result is not None
    limits = np.iinfo(source.dtype)
    with np.errstate(all="ignore"):
        table = result.quantize(np.nan_to_num(function(source.dequantize(np.arange(limits.min, limits.max + 1)))))
    places = out.add("SUB", [out.codes(x), out.const(limits.min)], [out.temporary(x, np.int32)], "Sub")
    out.add("GATHER", [out.const(table, result.dtype, result), places], node.outputs, "Gather")


def _tabulated(op: str, function: Callable[[Array], Any], risk: str, **row: Any) -> None:
    @lowers(op, precisions=INTEGER, risk=risk, cost=UNDELEGATED, max_rank=SCALAR_BROADCAST_RANK, **row)
    def lower(out: Emitter, node: Node) -> None:
        if node.output.quant:
            look_up(out, node, function)
        else:
            out.add(op.upper(), node.inputs, node.outputs)


_tabulated("Sin", np.sin, _PERIODIC)
_tabulated("Cos", np.cos, _PERIODIC)
_tabulated("Floor", np.floor, _JUMPS)
_tabulated("Ceil", np.ceil, _JUMPS)
_tabulated("Round", np.rint, _JUMPS)
_tabulated("Sign", np.sign, _JUMPS)
_tabulated("Sqrt", np.sqrt, _STEEP)


@lowers("Exp", precisions=INTEGER, uint8=False, cost=UNDELEGATED, max_rank=SCALAR_BROADCAST_RANK)
def exp(out: Emitter, node: Node) -> None:
    if node.marks.get("_tabulated"):
        look_up(out, node, np.exp)
    else:
        out.add("EXP", node.inputs, node.outputs)


def _rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


@lowers("Rsqrt", "Log", precisions=INTEGER, uint8=False, risk=_STEEP, cost=UNDELEGATED, max_rank=SCALAR_BROADCAST_RANK)
def of_positives(out: Emitter, node: Node) -> None:
    if node.marks.get("_tabulated"):
        look_up(out, node, lambda x: (np.log if node.op == "Log" else _rsqrt)(np.maximum(x, 0)))
        return
    x = out.slot(node.inputs[0])
    if x.quant and x.quant.bounds[0] < 0:  # noise below zero would stop the kernel
        x = out.add("MAXIMUM", [x, out.like(node.inputs[0], 0)], [out.temporary(node.inputs[0])], "MaximumMinimum")
    if not (node.marks.get("_split") and _rsqrt_in_two_ranges(out, node, x)):
        out.add(node.op.upper(), [x], node.outputs)


def _rsqrt_in_two_ranges(out: Emitter, node: Node, x: Slot) -> bool:
    """rsqrt(min(x / knee, 1)) * rsqrt(max(x, knee)), if x gets below the knee. Each is smooth on its own scale."""
    assert x.quant is not None and node.output.quant is not None
    knee = _KNEE_STEPS * x.quant.step
    if (peak := node.output.quant.bounds[1]) <= knee**-0.5:
        return False

    def up_to(high: float) -> Slot:
        return replace(out.temporary(node.output), quant=Quant.covering(0, high, np.int16, symmetric=True))

    inverse = Quant.covering(0, 1 / knee, np.int16, symmetric=True)
    below = out.add("MUL", [x, out.const(inverse.quantize(1 / knee), np.int16, inverse)], [up_to(1)], "Mul")
    excess = out.add("RSQRT", [below], [up_to(peak * knee**0.5)])
    above = out.add("MAXIMUM", [x, out.like(node.inputs[0], knee)], [out.temporary(node.inputs[0])], "MaximumMinimum")
    out.add("MUL", [excess, out.add("RSQRT", [above], [up_to(knee**-0.5)])], node.outputs, "Mul")
    return True


@lowers("Reciprocal", precisions=INTEGER, risk=_STEEP, cost=UNDELEGATED, max_rank=SCALAR_BROADCAST_RANK)
def reciprocal(out: Emitter, node: Node) -> None:
    if node.output.quant:
        look_up(out, node, np.reciprocal)
    else:
        out.add("DIV", [out.like(node.output, 1), node.inputs[0]], node.outputs, "Div")


@lowers(
    "Abs",
    precisions=INTEGER,
    uint8=False,
    dtypes=types("float32"),
    ratio=dict.fromkeys((Precision.INT8, Precision.INT16), Ratio(most=64)),
    cost=UNDELEGATED,
)
def absolute(out: Emitter, node: Node) -> None:
    out.add("ABS", node.inputs, node.outputs)


def _power_objection(node: Node) -> str | None:
    x, exponent = node.inputs
    if x.dtype != exponent.dtype:
        return "POW takes operands of one type"
    return "other ops are faster" if exponent.scalar in (-2, -1, -0.5, 0.5, 1, 2, 3, 4) else None


def _varying_exponent(node: Node) -> str | None:
    x, exponent = node.inputs
    return None if exponent.scalar is not None and x.shape == node.output.shape else "its exponent is not one number"


@lowers(
    "Pow", precisions=INTEGER, risk=_STEEP, max_rank=4, objects=_power_objection, objects_quantized=_varying_exponent
)
def power(out: Emitter, node: Node) -> None:
    if node.output.quant:
        look_up(out, node, lambda x: x ** node.inputs[1].array.item())
    else:
        out.add("POW", node.inputs, node.outputs)


declare("ABS", Versions(int8=2, int16=3))
declare("RSQRT", Versions(int8=2, int16=3, releases={3: (2, 15)}))
declare("EXP", Versions(int8=2, int16=2))
declare("LOG", Versions(int8=2, int16=2, releases={2: (2, 15)}))
