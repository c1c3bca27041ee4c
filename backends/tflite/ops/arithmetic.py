"""Elementwise arithmetic."""

from qcompiler.backend import Node, Precision, Ratio, Scale
from qcompiler.backends.tflite.program import FUSABLE, Emitter, Operator, activation
from qcompiler.backends.tflite.table import INT8, INTEGER, NUMBERS, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare, operand

# Past 64 the optimized int8 kernel wraps around, and later ones abort. Below 2**-10 it leaves the delegate.
_ADD_RATIO = {Precision.INT8: Ratio(most=64, least=2**-10), Precision.INT16: Ratio(most=2**13)}
_MUL_RATIO = {Precision.INT8: Ratio(most=250, least=2**-16, product=True), Precision.INT16: Ratio(most=1, product=True)}


@lowers("Add", "Sub", precisions=INTEGER, dtypes=NUMBERS, ratio=_ADD_RATIO, fuses=FUSABLE, max_rank=5)
def add(out: Emitter, node: Node) -> None:
    options = {"FusedActivationFunction": activation(node), "PotScaleInt16": False}
    out.add(node.op.upper(), node.inputs, node.outputs, node.op, **options)


@lowers("Neg", precisions=INTEGER, dtypes=NUMBERS, ratio=_ADD_RATIO, max_rank=5)
def negate(out: Emitter, node: Node) -> None:
    x = node.inputs[0]
    if x.quant:  # NEG ignores zero points
        out.add("SUB", [out.like(x, 0), x], node.outputs, "Sub", PotScaleInt16=False)
    else:
        out.add("NEG", [x], node.outputs)


# Older runtimes crash on an int8 MUL that broadcasts above rank 4.
@lowers(
    "Mul", precisions=INTEGER, dtypes=NUMBERS, ratio=_MUL_RATIO, fuses=FUSABLE, max_rank=4, cost={Precision.INT8: 2.8}
)
def mul(out: Emitter, node: Node) -> None:
    out.add("MUL", node.inputs, node.outputs, "Mul", FusedActivationFunction=activation(node))


def _mod_objection(node: Node) -> str | None:
    floors = not node.attr("fmod") and not node.output.is_float
    return None if floors or node.marks.get("_positive") else "FLOOR_MOD gives the sign of the divisor"


@lowers("Mod", dtypes=NUMBERS, max_rank=4, objects=_mod_objection)
def mod(out: Emitter, node: Node) -> None:
    out.add("FLOOR_MOD", node.inputs, node.outputs)


@lowers("BitwiseXor", dtypes=types("int32"), max_rank=4)
def xor(out: Emitter, node: Node) -> None:
    out.add("BITWISE_XOR", node.inputs, node.outputs)


def _two_operands(node: Node) -> str | None:
    return None if len(node.inputs) == 2 else f"{node.op} takes two operands"


@lowers("Max", "Min", precisions=INTEGER, dtypes=NUMBERS, scale=Scale.SAME, max_rank=5, objects=_two_operands)
def extremum(out: Emitter, node: Node) -> None:
    out.add("MAXIMUM" if node.op == "Max" else "MINIMUM", node.inputs, node.outputs, "MaximumMinimum")


def _prelu_objection(node: Node) -> str | None:
    x, slope = node.inputs
    if slope.rank > x.rank or any(own == 1 != other for own, other in zip(x.dims[::-1], slope.dims[::-1])):
        return "PRELU broadcasts only its slope"
    return "one slope makes it a LeakyRelu" if slope.scalar is not None else None


@lowers("PRelu", precisions=INT8, max_rank=4, objects=_prelu_objection, ratio={Precision.INT8: Ratio(most=64)})
def prelu(out: Emitter, node: Node) -> None:
    out.add("PRELU", node.inputs, node.outputs)


def _mul_version(operator: Operator) -> int | None:
    x, y, product = (slot.quant for slot in (operand(operator), operand(operator, 1), operator.outputs[0]))
    return 3 if x and y and product and x.step * y.step >= product.step else None


declare("ADD", Versions(int8=2, int16=3, types={"int64": 4}))
declare("SUB", Versions(int8=2, int16=5, types={"int64": 4}, ranks={5: 3}))
declare("MUL", Versions(int8=2, int16=4, types={"int64": 5}, special=_mul_version))
declare("MAXIMUM MINIMUM", Versions(int8=2, int16=4, ranks={5: 3}))
