"""Pad, toward a constant or a reflection that is added on few axes. Other modes gather."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.builder import Size
from qcompiler.rewrites.decompositions.indices import element
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import arange, keeping, over, padded, plus, reshaped

_HIGHEST_RANK = 4


@decomposes("Pad")
def crop_then_pad(b: Builder, node: Node) -> Replacement:
    """Name every axis, and turn what is or may be negative into a Slice. `_growing` says that nothing is."""
    x, pads = node.inputs[0], _pads(b, node)
    shrinks = [pad < 0 if isinstance(pad, int) else not node.marks.get("_growing") for pad in pads]
    if not any(shrinks) and node.input(3) is None:
        return None
    for axis in range(x.rank):
        if any(shrinks[axis :: x.rank]):
            before, after = (b.vector([pad]) for pad in pads[axis :: x.rank])
            size = b.size(x, axis)
            end = b.Max(b.Add(b.Min(after, 0), size), 0)
            for place, own, other in ((axis, before, after), (x.rank + axis, after, before)):
                # A crop past the far end goes on into the padding there.
                pads[place] = element(b, b.Add(own, b.Min(b.Add(other, size), 0)), 0)
            x = keeping(b.Slice(x, b.Max(b.Sub(0, before), 0), end, [axis]), x, [axis])
    pads = [max(pad, 0) if isinstance(pad, int) else b.Max(pad, 0) for pad in pads]
    return padded(b, x, pads, node.input(2), mode=node.attr("mode"))


@decomposes("Pad")
def gather_borders(b: Builder, node: Node) -> Replacement:
    x, pads, mode = node.inputs[0], _pads(b, node), node.attr("mode")
    if mode == "constant":
        return None
    for axis in range(x.rank):
        before, after = pads[axis :: x.rank]
        if before or after:
            size = b.size(x, axis)
            positions = b.Sub(arange(b, plus(b, size, plus(b, before, after))), before)
            x = b.Gather(x, _inside(b, positions, b.vector([size]), mode), axis=axis)
    return x


@decomposes("Pad")
def pad_axis_by_axis(b: Builder, node: Node) -> Replacement:
    x, pads = node.inputs[0], _pads(b, node)
    if x.rank <= _HIGHEST_RANK:
        return None if x.rank else x
    for axis in range(x.rank):
        before, after = pads[axis :: x.rank]
        if before or after:
            sizes = b.sizes(x)
            flat = reshaped(b, x, [b.size(x, *range(axis)), sizes[axis], b.size(x, *range(axis + 1, x.rank))])
            flat = padded(b, flat, [before, 0, after, 0], node.input(2), _saturating=node.marks.get("_saturating"))
            x = reshaped(b, flat, [*sizes[:axis], b.size(flat, 1), *sizes[axis + 1 :]])
    return x


@decomposes("CenterCropPad")
def center_crop_pad(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], node.attr("axes") or range(node.inputs[0].rank)
    growth = b.Sub(b.cast(node.inputs[1], np.int64), b.vector([b.size(x, axis) for axis in axes]))
    before = b.vector([over(b, growth, 2)])  # the odd element is at the end for crops and pads alike
    return b.Pad(x, b.concat([before, b.Sub(growth, before)], 0), None, list(axes))


def _pads(b: Builder, node: Node) -> list[Size]:
    """All beginnings, then all ends, for every axis."""
    rank, given = node.inputs[0].rank, node.input(3)
    axes = [axis % rank for axis in given.ints] if given else range(rank)
    pads: list[Size] = [0] * (2 * rank)
    for position, place in enumerate([*axes, *(rank + axis for axis in axes)]):
        pads[place] = element(b, node.inputs[1], position)
    return pads


def _inside(b: Builder, positions: Tensor, size: Tensor, mode: str) -> Tensor:
    if mode == "wrap":
        return b.Mod(positions, size)
    last = b.Sub(size, 1)
    if mode == "edge":
        return b.Min(b.Max(positions, 0), last)
    period = b.Max(b.Mul(last, 2), 1)
    phase = b.Mod(positions, period)
    return b.Min(phase, b.Sub(period, phase))
