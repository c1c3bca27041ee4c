"""Resize, toward the height and width of an image, or else toward a Gather for each axis."""

import math
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.builder import Size
from qcompiler.ir.resampling import given_scales, named_axes, resized_axes
from qcompiler.rewrites.decompositions.indices import element
from qcompiler.rewrites.decompositions.interpolation import SUPPORT, Tap, clamped, filter_weights, zero_outside
from qcompiler.rewrites.decompositions.registry import decomposes, keep_precise
from qcompiler.rewrites.decompositions.spatial import arange, keeping, real, reshaped
from qcompiler.support.errors import Unsupported

_TIE = 1e-6  # ONNX Runtime takes a position this near to halfway for a tie


@dataclass(frozen=True)
class _Axis:
    index: int
    length: Size
    resized: Size
    scale: Tensor


@decomposes("Resize")
def resize_as_image(b: Builder, node: Node) -> Replacement:
    """Bring the resized axes to the end of a 4-D tensor, two at a time."""
    x, axes, scales = node.inputs[0], sorted(resized_axes(node)), given_scales(node)
    if not axes:
        return x
    special = node.attr("antialias") or node.attr("keep_aspect_ratio_policy") != "stretch" or _crops(node)
    unknown = scales is not None and scales.value is None  # then no axis can be shown to stay as it is
    if special or unknown or node.attr("mode") == "cubic" or (x.rank == 4 and axes[0] >= 2):
        return None
    for pair in (axes[max(end - 2, 0) : end] for end in range(len(axes), 0, -2)):
        order = [*(axis for axis in range(x.rank) if axis not in pair), *pair]
        x, first = b.transpose(x, order), x.rank - len(pair)
        kept, changed = b.sizes(x)[:first], b.sizes(x)[first:]
        batch = b.size(x, *range(first - 1))
        image = reshaped(b, x, [batch, kept[-1] if kept else 1, *[1] * (2 - len(pair)), *changed])
        wanted = b.Gather(scales or node.inputs[3], [named_axes(node).index(axis) for axis in pair])
        last = list(range(4 - len(pair), 4))
        # All four axes are spelled out: ONNX Runtime's optimizer breaks a Resize with `axes` beside a Transpose.
        unchanged = b.const([1.0] * last[0]) if scales else b.vector(b.sizes(image)[: last[0]])
        wanted = b.concat([unchanged, wanted], 0)
        y = keeping(b.again(node, image, None, *([wanted] if scales else [None, wanted]), axes=None), image, last)
        x = b.transpose(reshaped(b, y, [*kept, *(b.size(y, axis) for axis in last)]), np.argsort(order))
    return x


@decomposes("Resize")
def resize_by_gathering(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], _axes(b, node)
    positions = [_positions(b, node, axis) for axis in axes]
    taps = [_taps(b, node, axis, position) for axis, position in zip(axes, positions)]
    indices = [b.cast(tap.position, np.int32) for tap in taps]
    masks = [b.Equal(clamped(b, position, axis.length), position) for axis, position in zip(axes, positions)]
    keep_precise(b, node)  # they compute positions, not data
    for axis, tap, rows in zip(axes, taps, indices):
        if node.attr("mode") == "nearest":
            x = b.Gather(x, rows, axis=axis.index)
        else:
            x = _filtered(b, b.cast(x, np.float32), axis, rows, tap.weight)
    for axis, inside in zip(axes, masks if _crops(node) else ()):
        along = reshaped(b, inside, [axis.resized, *[1] * (x.rank - 1 - axis.index)])
        x = b.Where(along, x, np.asarray(node.attr("extrapolation_value"), x.dtype))
    return b.cast(x, node.inputs[0].dtype)


def _crops(node: Node) -> bool:
    return bool(node.attr("coordinate_transformation_mode") == "tf_crop_and_resize")


def _axes(b: Builder, node: Node) -> list[_Axis]:
    x, named, scales = node.inputs[0], named_axes(node), given_scales(node)
    lengths = b.cast(b.vector([b.size(x, axis) for axis in named]), np.float32)
    if scales:
        sizes = b.cast(b.Mul(lengths, scales), np.int64)
    else:
        sizes = node.inputs[3]
        scales = b.Div(b.cast(sizes, np.float32), lengths)
        if (policy := node.attr("keep_aspect_ratio_policy")) != "stretch":
            scales = b.Expand(b.ReduceMin(scales) if policy == "not_larger" else b.ReduceMax(scales), [len(named)])
            sizes = b.cast(b.Add(b.Mul(lengths, scales), 0.5), np.int64)
    axes = []
    for axis in resized_axes(node):
        place, length, known = named.index(axis), b.size(x, axis), node.output.shape and node.output.shape[axis]
        resized = known if isinstance(known, int) else element(b, sizes, place)
        scale = b.slice(scales, 0, place, place + 1) if given_scales(node) or policy != "stretch" else None
        axes.append(_Axis(axis, length, resized, scale or b.Div(real(b, resized), real(b, length))))
    return axes


def _positions(b: Builder, node: Node, axis: _Axis) -> Tensor:
    """Where each output lies in the input. The order of operations is ONNX Runtime's, since ties depend on it."""
    mode, steps = node.attr("coordinate_transformation_mode"), b.cast(arange(b, axis.resized), np.float32)
    length, resized = real(b, axis.length), real(b, axis.resized)
    last, several = b.Sub(length, 1.0), b.Min(b.Sub(resized, 1.0), 1.0)
    intervals = b.Max(b.Sub(resized, 1.0), 1.0)
    if mode == "asymmetric":
        return b.Div(steps, axis.scale)
    if mode == "align_corners":
        return b.Div(b.Mul(steps, last), intervals)
    if _crops(node):
        named = named_axes(node)
        start, end = (b.Gather(node.inputs[1], [side + named.index(axis.index)]) for side in (0, len(named)))
        spread = b.Add(b.Mul(start, last), b.Div(b.Mul(b.Mul(steps, b.Sub(end, start)), last), intervals))
        return b.Where(b.Greater(resized, 1.0), spread, b.Mul(b.Mul(b.Add(start, end), 0.5), last))
    centres = b.Div(b.Add(steps, 0.5), axis.scale)
    if mode == "half_pixel_symmetric":
        centres = b.Add(b.Mul(b.Mul(length, 0.5), b.Sub(1.0, b.Div(resized, b.Mul(axis.scale, length)))), centres)
    positions = centres if mode == "tf_half_pixel_for_nn" else b.Sub(centres, 0.5)
    return b.Mul(positions, several) if mode == "pytorch_half_pixel" else positions


def _taps(b: Builder, node: Node, axis: _Axis, positions: Tensor) -> Tap:
    """One position for each output of a nearest Resize; otherwise [outputs, taps]."""
    mode = node.attr("mode")
    if mode == "nearest":
        rounding = node.attr("nearest_mode")
        whole = b.Ceil(positions) if rounding == "ceil" else b.Floor(positions)
        if rounding.startswith("round"):
            threshold = 0.5 + (_TIE if rounding == "round_prefer_floor" else -_TIE)
            whole = b.Add(whole, b.Ceil(b.Sub(b.Sub(positions, whole), threshold)))
        return Tap(clamped(b, whole, axis.length), b.const(1.0))
    scale = axis.scale.scalar if node.attr("antialias") else 1.0
    if scale is None:
        raise Unsupported("an antialiased Resize needs a fixed scale; set the input's size with --shape")
    narrowing = min(scale, 1.0)
    reach, centres = math.ceil(SUPPORT[mode] / narrowing), b.reshape(positions, [-1, 1])
    whole = b.Add(b.Floor(centres), np.arange(1 - reach, 1 + reach, dtype=np.float32))
    weights = filter_weights(b, b.Mul(b.Sub(whole, centres), narrowing), mode, node.attr("cubic_coeff_a"))
    if node.attr("exclude_outside"):
        weights = zero_outside(b, Tap(whole, weights), axis.length).weight
    return Tap(clamped(b, whole, axis.length), b.Div(weights, b.ReduceSum(weights, [1])))


def _filtered(b: Builder, x: Tensor, axis: _Axis, rows: Tensor, weights: Tensor) -> Tensor:
    sizes, at = b.sizes(x), axis.index
    flat = reshaped(b, x, [b.size(x, *range(at)), sizes[at], b.size(x, *range(at + 1, x.rank))])
    products = b.Mul(b.Gather(flat, rows, axis=1), b.Unsqueeze(weights, [-1]))
    return reshaped(b, b.ReduceSum(products, [2], keepdims=0), [*sizes[:at], axis.resized, *sizes[at + 1 :]])
