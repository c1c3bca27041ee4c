"""Per-channel scales and shifts, and moving them into weights. Shared by the passes that fuse or rescale."""

from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array, Builder, Node, Quant, Tensor, ops


@dataclass(frozen=True)
class Affine:
    """x * gain + shift, with constants that broadcast to x."""

    x: Tensor
    gain: Array
    shift: Array

    @staticmethod
    def of(node: Node | None) -> "Affine | None":
        if node is None or not node.output.is_float or node.output.shape is None:
            return None
        one, zero = np.ones((), np.float32), np.zeros((), np.float32)
        if node.op == "BatchNormalization" and not node.attr("training_mode"):
            if any(t.value is None or t.rank != 1 for t in node.inputs[1:]):
                return None
            scale, bias, mean, variance = (
                t.array.reshape([-1] + [1] * (node.output.rank - 2)) for t in node.inputs[1:]
            )
            gain = scale / np.sqrt(variance + np.float32(node.attr("epsilon")))
            return Affine(node.inputs[0], gain, bias - mean * gain)
        if node.op not in ("Add", "Sub", "Mul", "Div"):
            return None
        first = node.inputs[1].value is not None
        x, other = node.inputs if first else node.inputs[::-1]
        c = other.value
        if c is None or x.shape != node.output.shape or not np.isfinite(c).all() or other.pinned:
            return None
        if node.op == "Div":
            return Affine(x, 1 / c, zero) if first and np.abs(c).min(initial=1) > 1e-30 else None
        if node.op == "Sub":
            return Affine(x, one, -c) if first else Affine(x, -one, c)
        return Affine(x, c, zero) if node.op == "Mul" else Affine(x, one, c)

    def per_channel(self, axis: int) -> tuple[Array, Array] | None:
        """The gain and shift as vectors along `axis`, if they vary along no other."""
        channels, vectors = self.x.dims[axis], []
        for values in (self.gain, self.shift):
            shape = (1,) * (self.x.rank - values.ndim) + values.shape
            if not isinstance(channels, int) or values.size != shape[axis]:
                return None
            vectors.append(np.broadcast_to(values.ravel(), channels))
        return vectors[0], vectors[1]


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
    """The node's weights with each output channel multiplied. A pinned grid is scaled with them."""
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
