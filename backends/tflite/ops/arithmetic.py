"""Elementwise arithmetic on two operands."""

from qcompiler.backend import Node, Precision, Ratio, Scale
from qcompiler.backends.tflite.program import FUSABLE, Emitter, activation
from qcompiler.backends.tflite.table import INTEGER, NUMBERS, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare

# Past 64 the optimized int8 kernel wraps around, and later ones abort. Below 2**-10 it leaves the delegate.
_ADD_RATIO = {Precision.INT8: Ratio(most=64, least=2**-10), Precision.INT16: Ratio(most=2**13)}
_MUL_RATIO = {Precision.INT8: Ratio(most=250, least=2**-16, product=True), Precision.INT16: Ratio(most=1, product=True)}


@lowers("Add", "Sub", precisions=INTEGER, dtypes=NUMBERS, ratio=_ADD_RATIO, fuses=FUSABLE, max_rank=5)
def add(out: Emitter, node: Node) -> None:
    options = {"FusedActivationFunction": activation(node), "PotScaleInt16": False}
    out.add(node.op.upper(), node.inputs, node.outputs, node.op, **options)


# Older runtimes crash on an int8 MUL that broadcasts above rank 4.
@lowers("Mul", precisions=INTEGER, dtypes=NUMBERS, ratio=_MUL_RATIO, fuses=FUSABLE, max_rank=4)
def mul(out: Emitter, node: Node) -> None:
    out.add("MUL", node.inputs, node.outputs, "Mul", FusedActivationFunction=activation(node))


# Its integer kernel stops at a divisor that rounds to zero.
@lowers("Div", dtypes=types("float32 int32"), fuses=FUSABLE, max_rank=5)
def div(out: Emitter, node: Node) -> None:
    out.add("DIV", node.inputs, node.outputs, "Div", FusedActivationFunction=activation(node))


def _two_operands(node: Node) -> str | None:
    return None if len(node.inputs) == 2 else f"{node.op} takes two operands"


@lowers("Max", "Min", precisions=INTEGER, dtypes=NUMBERS, scale=Scale.SAME, max_rank=5, objects=_two_operands)
def extremum(out: Emitter, node: Node) -> None:
    out.add("MAXIMUM" if node.op == "Max" else "MINIMUM", node.inputs, node.outputs, "MaximumMinimum")


declare("ADD", Versions(2, 3))
declare("SUB", Versions(2, 5))
declare("MUL MAXIMUM MINIMUM", Versions(2, 4))
