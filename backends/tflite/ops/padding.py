"""Padding."""

from qcompiler.backend import Node, Scale
from qcompiler.backends.tflite.program import Emitter
from qcompiler.backends.tflite.table import INTEGER, lowers, types
from qcompiler.backends.tflite.versions import Versions, declare


def _pad_objection(node: Node) -> str | None:
    if node.attr("mode") != "constant" or node.input(3) or min(node.inputs[1].ints) < 0:
        return "PAD adds a constant on all axes"
    return None


@lowers(
    "Pad", precisions=INTEGER, scale=Scale.SAME, dtypes=types("float32 int32 int64"), max_rank=5, objects=_pad_objection
)
def pad(out: Emitter, node: Node) -> None:
    x, value = node.inputs[0], node.input(2)
    paddings = out.const(node.inputs[1].array.reshape(2, -1).T)
    if value is None or value.scalar == (value.quant.zero_point if value.quant else 0):
        out.add("PAD", [x, paddings], node.outputs, "Pad")
    else:
        out.add("PADV2", [x, paddings, value], node.outputs, "PadV2")


declare("PAD PADV2", Versions(2, 3))
