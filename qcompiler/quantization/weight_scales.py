"""The quantization parameters of a node's weights."""

import math
from typing import Any

import numpy as np

from qcompiler.ir import Node, Precision, Quant, ops
from qcompiler.ir.quant import SMALLEST_SCALE
from qcompiler.quantization.grids import exact_step
from qcompiler.quantization.scale_rules import allowed, obeys, with_allowed_scale
from qcompiler.quantization.weight_pairs import is_paired, largest_sums
from qcompiler.support.errors import CompileError
from qcompiler.target.rules import Ratio
from qcompiler.target.target import Context

_FEW_WEIGHTS = 256  # so few may be written by hand, as those that count a box's bins are
_BIAS_ROOM = 2.0**30  # half of int32, which leaves the rest to the products
_WIDE_BIAS_ROOM = 2.0**38  # kernels with int64 biases rescale a sum of 40 bits


def natural_qparams(node: Node, context: Context) -> Quant:
    """Symmetric, and as fine as the weights and the target allow; or what a backend's pass chose."""
    scheme, weights, axis = context.target.scheme, node.inputs[1], ops.OUTPUT_CHANNEL_AXIS[node.op]
    unsigned, paired = scheme.unsigned_weights and node.precision.static, is_paired(node, scheme)
    dtype = np.dtype(np.uint8 if unsigned else np.int8)
    if weights.quant is not None:
        return _chosen(node, weights.quant, dtype, context)
    pin = weights.pinned
    if pin and not obeys(pin, scheme.weight_scale):
        context.warn(f"{context.target.name} lacks the scales of the source's weights, so they are rounded again")
    elif pin and pin.axis in (None, axis) and (scheme.per_channel or pin.axis is None):
        if unsigned or not pin.stored_as(np.int8).zero_point.any():
            return pin.stored_as(dtype)
        if scheme.paired_weights and node.precision.static and not ops.is_channelwise(node):
            return pin.stored_as(np.uint8)
        context.warn(
            f"{context.target.name} takes only symmetric weights, so the source's asymmetric ones are rounded again"
        )
    rule, values = context.rule(node), weights.array
    per_channel = scheme.per_channel and node.precision not in rule.per_tensor_weights and values.shape[axis] > 1
    if node.op == "ConvTranspose" and node.attr("group") > 1:
        per_channel = False
    others = tuple(other for other in range(values.ndim) if other != axis or not per_channel)
    peak = np.maximum(values.max(others), -values.min(others))
    if paired:
        peak = np.maximum(peak, largest_sums(values).max(() if per_channel else 0))
    scale = np.where(peak > 0, peak, peak.max() or 1.0) / 127  # a pruned channel needs a normal scale too
    if peak.size == 1 and values.size <= _FEW_WEIGHTS and np.isfinite(peak).all():
        scale = np.full_like(scale, exact_step(values, scale.item(), 127) or scale)
    scale = allowed(np.maximum(scale, SMALLEST_SCALE), scheme.weight_scale)
    return Quant.of(scale, 128 * unsigned, dtype, axis if per_channel else None)


def _chosen(node: Node, quant: Quant, dtype: np.dtype[Any], context: Context) -> Quant:
    axis = ops.OUTPUT_CHANNEL_AXIS[node.op]
    shape = () if quant.axis is None else (node.inputs[1].extent(axis),)
    fits = quant.axis in (None, axis) and quant.scale.shape == shape and quant.dtype.itemsize == 1
    if not fits or quant.stored_as(np.int8).zero_point.any():
        raise CompileError(
            f"a pass of {context.target.name} set a `quant` that the weights of {node.label} cannot have: it must be "
            f"8-bit and symmetric, with one scale or with one for each channel along axis {axis}"
        )
    return quant.stored_as(dtype)


def weight_qparams(node: Node, context: Context) -> Quant:
    """The natural scale, widened in the channels whose bias would overflow."""
    qparams = node.rounding.quant if node.rounding else natural_qparams(node, context)
    bias, x = node.input(2), node.inputs[0]
    if bias is None or x.quant is None:
        return qparams
    wide = node.precision is Precision.INT16 and context.target.scheme.wide_bias
    least = np.abs(bias.array) / (x.quant.step * (_WIDE_BIAS_ROOM if wide else _BIAS_ROOM))
    scale = np.asarray(np.maximum(qparams.scale, least.max() if qparams.axis is None else least), np.float32)
    if np.array_equal(scale, qparams.scale):
        return qparams
    if node.inputs[1].quant is not None:
        context.warn(f"the scale that a pass set for the weights of {node.label} was widened to hold its bias")
    return with_allowed_scale(qparams, scale, context.target.scheme.weight_scale)


def input_scales(node: Node, ratio: Ratio, context: Context) -> list[float]:
    """What the limit applies to: each input's scale, or their product."""
    scales = [tensor.quant.step for tensor in ops.data_inputs(node) if tensor.quant]
    if node.op in ops.OUTPUT_CHANNEL_AXIS:
        scales.append((node.inputs[1].quant or weight_qparams(node, context)).step)
    return [math.prod(scales)] if ratio.product else scales
