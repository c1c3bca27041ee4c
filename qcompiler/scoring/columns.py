"""A tensor's columns: the axis that runs over its different quantities, read from the layer that makes them."""

from dataclasses import dataclass, replace

import numpy as np

from qcompiler.ir import Array, Node, Tensor, ops

_DEEPEST = 24
_LINEAR_UNARY = {"Cast", "Identity", "Neg"}
_SQUASHING = {"Exp", "HardSigmoid", "Sigmoid"}  # whatever goes in, all columns come out on one scale
_RECTIFIERS = {"Abs", "Elu", "Gelu", "HardSwish", "LeakyRelu", "Relu", "Softplus"}
_KEEP_AXES = ops.REDUCTIONS | ops.NORMS | {
    "AveragePool", "Concat", "GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization", "LogSoftmax",
    "LpNormalization", "MaxPool", "Pad", "Resize", "Slice", "Split",
}  # fmt: skip


@dataclass(frozen=True)
class Columns:
    """A quiet column behind a Relu or a Sigmoid may just be one that seldom fires, as a rare class does.

    So where they are `saturating`, the graph's own `gains` tell unlike columns apart, and not the data.
    """

    axis: int
    gains: Array
    saturating: bool = False
    rectified: bool = False  # only a Relu or the like saturates them, so the data tells for those that often fire


def find_columns(tensor: Tensor) -> Columns | None:
    """Where no layer says, they are an image's channels, or else the last axis that has a choice."""
    if not tensor.shape:
        return None
    if found := _trace(tensor, 0):
        return found
    wide = [axis for axis, size in enumerate(tensor.dims) if isinstance(size, int) and size > 1]
    axes = [min((1, 3), key=lambda axis: tensor.dims[axis] if axis in wide else np.inf)] if tensor.rank == 4 else wide
    return _plain(tensor, axes[-1]) if axes else None


def _plain(tensor: Tensor, axis: int, gains: Array | None = None, saturating: bool = False) -> Columns | None:
    width = tensor.dims[axis]
    if not isinstance(width, int) or width == 0:
        return None
    return Columns(
        axis % tensor.rank, gains if gains is not None and gains.size == width else np.ones(width), saturating
    )


def _trace(tensor: Tensor, depth: int) -> Columns | None:
    node = tensor.producer
    if node is None or depth > _DEEPEST or not tensor.shape or not node.inputs:
        return None
    if node.op in ("BatchNormalization", "Conv", "ConvTranspose"):
        return _plain(tensor, 1, _norms(node.inputs[1], 1 if node.op == "ConvTranspose" else 0))
    if node.op in ("Gemm", "Linear", "MatMul") and node.inputs[1].value is not None:
        return _plain(tensor, -1, _norms(node.inputs[1], 0 if node.op == "Linear" or node.attr("transB") else -1))
    if node.op in ("Softmax", "LogSoftmax"):
        return _plain(tensor, node.attr("axis"), saturating=True)
    if node.op in ops.BROADCASTING:
        return _combined(node, depth)
    if found := _of_piece(node, tensor, depth):
        return found
    x = node.inputs[0]
    inner = _trace(x, depth + 1)
    if node.op in ops.UNARY and node.op not in _LINEAR_UNARY:
        inner = inner or (find_columns(x) if x.producer is None else None)
        gains = None if inner is None or node.op in _SQUASHING else inner.gains
        found = _plain(tensor, inner.axis if inner else -1, gains, saturating=True)
        rectified = node.op in _RECTIFIERS and (inner is None or inner.rectified or not inner.saturating)
        return found and replace(found, rectified=rectified)
    axis = None if inner is None else _moved_axis(node, tensor, inner.axis)
    if inner is None:
        return None
    found = _plain(tensor, -1 if axis is None else axis, None if axis is None else inner.gains, inner.saturating)
    return found and replace(found, rectified=inner.rectified and node.op in ops.MOVEMENTS | _LINEAR_UNARY)


def _of_piece(node: Node, piece: Tensor, depth: int) -> Columns | None:
    """A Split or Slice that takes one operand back out of a Concat has that operand's columns, not the first's."""
    if (cut := _cut(node, piece)) is None:
        return None
    (axis, start), joined, axes = cut, node.inputs[0], list(range(piece.rank))  # each of the piece's axes, in `joined`
    while transpose := joined.made_by("Transpose"):
        perm = list(transpose.attr("perm") or range(piece.rank)[::-1])
        joined, axes = transpose.inputs[0], [perm[each] for each in axes]
    concat = joined.made_by("Concat")
    if concat is None or concat.attr("axis") % piece.rank != axes[axis]:
        return None
    for operand in concat.inputs:
        size = operand.dims[axes[axis]] if operand.shape else None
        if not isinstance(size, int):
            break
        if start == 0 and size == piece.dims[axis] and (found := _trace(operand, depth + 1)):
            return replace(found, axis=axes.index(found.axis))
        start -= size
    return None


def _cut(node: Node, piece: Tensor) -> tuple[int, int] | None:
    """The axis along which a Split or Slice takes a piece, and where that starts."""
    whole = node.inputs[0]
    if node.op not in ("Slice", "Split") or not all(tensor.shape for tensor in (whole, *node.outputs)):
        return None
    shorter = [axis for axis, size in enumerate(whole.dims) if size != piece.dims[axis]]
    if len(shorter) != 1 or not isinstance(length := whole.dims[axis := shorter[0]], int):
        return None
    if node.op == "Split":
        return axis, sum(earlier.extent(axis) for earlier in node.outputs[: node.outputs.index(piece)])
    starts, steps = node.inputs[1], node.input(4)
    if starts.value is None or starts.value.size != 1 or (steps and (steps.value is None or steps.ints[0] != 1)):
        return None
    return axis, starts.ints[0] + (length if starts.ints[0] < 0 else 0)


def _norms(weights: Tensor, axis: int) -> Array | None:
    if weights.value is None or not weights.value.size:
        return None
    rows = np.moveaxis(weights.value, axis, 0).reshape(weights.value.shape[axis], -1)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))


def _moved_axis(node: Node, result: Tensor, axis: int) -> int | None:
    x = node.inputs[0]
    if node.op == "Transpose":
        return list(node.attr("perm") or range(x.rank)[::-1]).index(axis)
    if node.op in _KEEP_AXES | _LINEAR_UNARY and x.rank == result.rank:
        return axis
    alike = [other for other, size in enumerate(result.dims) if size == x.dims[axis]]
    return alike[-1 if axis == x.rank - 1 else 0] if alike else None


def _combined(node: Node, depth: int) -> Columns | None:
    """Through an elementwise op: the first operand that has the result's shape leads."""
    result, constants = node.output, [tensor.array for tensor in node.inputs if tensor.value is not None]
    varying = [tensor for tensor in node.inputs if tensor.is_activation and len(tensor.shape or ()) == result.rank]
    found = _trace(varying[0], depth + 1) if varying else None
    if found is None or result.dims[found.axis] != found.gains.size:
        axes = [
            result.rank - each.ndim + axis for each in constants for axis in np.flatnonzero(np.array(each.shape) > 1)
        ]
        found = _plain(result, int(axes[0]), saturating=bool(found and found.saturating)) if len(axes) == 1 else None
    if found is None or node.op not in ("Div", "Mul") or not constants:
        return found
    factor = np.abs(constants[0]).reshape((1,) * (result.rank - constants[0].ndim) + constants[0].shape)
    factor = np.moveaxis(factor, found.axis, 0).reshape(factor.shape[found.axis], -1).max(1, initial=0)
    with np.errstate(all="ignore"):
        return replace(found, gains=np.nan_to_num(found.gains * (factor if node.op == "Mul" else 1 / factor)))
