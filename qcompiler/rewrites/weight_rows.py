"""The weights of convolutions and Linear layers in one arrangement, and rescaling their channels."""

import numpy as np

from qcompiler.ir import Array, Builder, Node, Quant, Tensor, ops


def as_rows(node: Node, weights: Array | None = None) -> Array:
    """A node's weights as [groups, outputs in a group, inputs in a group, taps]."""
    weights, groups = node.inputs[1].array if weights is None else weights, node.attr("group", 1)
    grouped = weights.reshape(groups, weights.shape[0] // groups, weights.shape[1], -1)
    return grouped.swapaxes(1, 2) if node.op == "ConvTranspose" else grouped


def from_rows(node: Node, rows: Array) -> Array:
    return (rows.swapaxes(1, 2) if node.op == "ConvTranspose" else rows).reshape(node.inputs[1].static_shape)


def bias_of(node: Node) -> Array:
    bias = node.input(2)
    return bias.array if bias else np.zeros(node.output.extent(ops.channel_axis(node)), np.float32)


def scaled_outputs(b: Builder, node: Node, gain: Array) -> Tensor:
    """The node's weights with each output channel multiplied. A pinned scale grows with them."""
    old, axis = node.inputs[1], ops.OUTPUT_CHANNEL_AXIS[node.op]
    if (gain == 1).all():
        return old
    rows = as_rows(node)
    new = b.const(from_rows(node, rows * gain.astype(np.float32).reshape(*rows.shape[:2], 1, 1)))
    if old.pinned and old.pinned.axis in (None, axis) and (gain > 0).all() and old.dims[axis] == gain.size:
        new.pinned = Quant.of(old.pinned.scale * gain, old.pinned.zero_point, old.pinned.dtype, axis)
    return new


def scaled_inputs(b: Builder, node: Node, gain: Array) -> Tensor:
    """The node's weights with each input channel multiplied."""
    rows = as_rows(node)
    return b.const(from_rows(node, rows * gain.astype(np.float32).reshape(rows.shape[0], 1, -1, 1)))


def response(node: Node, weights: Array, inputs: Array, taps: Array | float = 1.0) -> Array:
    """What each output channel gets from inputs that are constant in each channel. `taps` weighs the kernel's."""
    rows = as_rows(node, weights)
    summed = rows[..., 0] * taps if rows.shape[-1] == 1 else rows @ np.broadcast_to(np.float32(taps), rows.shape[-1])
    return np.asarray(summed @ inputs.astype(np.float32).reshape(rows.shape[0], -1, 1), np.float32).ravel()
