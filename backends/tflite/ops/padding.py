"""Padding."""

from dataclasses import replace

from qcompiler.backend import Node, Scale
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import INTEGER, NUMBERS, lowers
from qcompiler.backends.tflite.versions import Versions, declare


def _pad_objection(node: Node) -> str | None:
    x, pads, mode = node.inputs[0], node.inputs[1], node.attr("mode")
    if node.input(3) or not x.rank or (min(pads.ints) < 0 if pads.value is not None else "_growing" not in node.marks):
        return "PAD adds to every axis, and never crops"
    if mode == "reflect" and pads.value is not None:
        fits = all(isinstance(size, str) or pad < size for pad, size in zip(pads.ints, x.dims * 2))
        return None if fits else "MIRROR_PAD reflects only once"
    return None if mode == "constant" else f"no operator pads in {mode} mode"


def _paddings(out: Emitter, node: Node) -> Slot:
    """[axes, 2], where ONNX lists all beginnings and then all ends."""
    pads, rank = node.inputs[1], node.output.rank
    if pads.value is not None:
        return out.const(pads.value.reshape(2, -1).T)
    places = out.const([[axis, rank + axis] for axis in range(rank)])
    return out.add("GATHER", [out.int32(pads), places], [replace(out.vector(rank), shape=(rank, 2))], "Gather")


@lowers("Pad", precisions=INTEGER, scale=Scale.SAME, dtypes=NUMBERS, max_rank=4, objects=_pad_objection)
def pad(out: Emitter, node: Node) -> None:
    inputs, value = (node.inputs[0], _paddings(out, node)), node.input(2)
    if node.attr("mode") == "reflect":
        out.add("MIRROR_PAD", inputs, node.outputs, "MirrorPad")
    elif value is None or value.scalar == (value.quant.zero_point if value.quant else 0):
        out.add("PAD", inputs, node.outputs, "Pad")
    else:
        out.add("PADV2", [*inputs, value], node.outputs, "PadV2")


declare("PAD PADV2 MIRROR_PAD", Versions(int8=2, int16=3))
