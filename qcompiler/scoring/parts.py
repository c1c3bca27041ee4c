"""What to score for each output, read from the graph: the unlike parts that it joins, and their columns."""

import numpy as np

from qcompiler.ir import Array, Node, Tensor, ops
from qcompiler.ir.scored import Part, Scored
from qcompiler.scoring.columns import find_columns

_PASS_THROUGH = ops.RESHAPES | {"Cast", "Transpose"}
_SMALL = 64  # elements; in so small a tensor, each may be a quantity of its own
_LARGEST_LABELLED = 1 << 25


def describe(tensor: Tensor) -> Scored:
    parts: list[Part] = []
    labels = _labels(tensor, parts, 0)
    maker = _maker(tensor)
    if maker is None or not tensor.is_float or not tensor.shape or len(parts) > 1:
        return Scored(tensor.name, tuple(parts), labels)
    last_axis_kept = maker.output.shape is not None and maker.output.dims[-1:] == tensor.dims[-1:]
    if maker.op in ("Softmax", "LogSoftmax"):
        on_last = last_axis_kept and maker.attr("axis") in (-1, maker.output.rank - 1)
        return Scored(tensor.name, tuple(parts), labels, -1 if on_last else None)
    logits = tensor.dims[-1] != 1 and _ends_in_classifier(maker, tensor, last_axis_kept)
    return Scored(tensor.name, tuple(parts), labels, -1 if logits else None, logits)


def _maker(tensor: Tensor) -> Node | None:
    while node := tensor.made_by(*_PASS_THROUGH):
        tensor = node.inputs[0]
    return tensor.producer


def _ends_in_classifier(maker: Node, tensor: Tensor, last_axis_kept: bool) -> bool:
    if maker.op == "Add" and any(t.value is not None for t in maker.inputs):
        maker = next((t.producer for t in maker.inputs if t.producer), maker)
    if maker.op in ("Linear", "Gemm", "MatMul"):
        return last_axis_kept and maker.inputs[1].value is not None
    pooled = maker.op in ("Conv", "GlobalAveragePool", "AveragePool")
    return pooled and tensor.rank == 2 and maker.output.shape is not None and maker.output.dims[1] == tensor.dims[1]


def _labels(tensor: Tensor, parts: list[Part], depth: int) -> Array:
    """Labels with a size of 1 on each axis that they do not vary along."""
    node, rank = tensor.producer, len(tensor.shape or ())
    if node is not None and depth < 32 and len(parts) < 64 and all(t.shape is not None for t in node.tensors):
        x = node.inputs[0]
        if node.op in ("Identity", "Cast"):
            return _labels(x, parts, depth + 1)
        if node.op == "Transpose":
            return _labels(x, parts, depth + 1).transpose(node.attr("perm"))
        if node.op in ops.RESHAPES and _can_follow_reshape(x, tensor):
            inner = np.broadcast_to(_labels(x, parts, depth + 1), _fixed_sizes(x))
            return _compacted(inner.reshape(_fixed_sizes(tensor)))
        if node.op == "Concat" and isinstance(tensor.dims[axis := node.attr("axis") % rank], int):
            pieces = [_labels(piece, parts, depth + 1) for piece in node.inputs]
            around = np.broadcast_shapes(*(p.shape[:axis] + p.shape[axis + 1 :] for p in pieces))
            shapes = [(*around[:axis], piece.extent(axis), *around[axis:]) for piece in node.inputs]
            return np.concatenate([np.broadcast_to(piece, shape) for piece, shape in zip(pieces, shapes)], axis)
    return _new_part(tensor, parts)


def _can_follow_reshape(x: Tensor, result: Tensor) -> bool:
    """Both are static, or only a batch in front of both is not."""
    batched = x.dynamic_axes == result.dynamic_axes == [0]
    sizes = {int(np.prod(_fixed_sizes(tensor))) for tensor in (x, result)}
    return (batched or (x.is_static and result.is_static)) and len(sizes) == 1 and 0 < max(sizes) <= _LARGEST_LABELLED


def _fixed_sizes(tensor: Tensor) -> list[int]:
    return [size if isinstance(size, int) else 1 for size in tensor.dims]


def _compacted(labels: Array) -> Array:
    for axis in range(labels.ndim):
        first = labels.take([0], axis)
        labels = first if (labels == first).all() else labels
    return labels


def _new_part(tensor: Tensor, parts: list[Part]) -> Array:
    first, shape = sum(part.width for part in parts), [1] * len(tensor.shape or ())
    part = Part(tensor.name, tensor.producer.op if tensor.producer else "input")
    if tensor.is_activation and (columns := find_columns(tensor)):
        shape[columns.axis] = columns.gains.size
        gains = columns.gains.reshape(shape)
        if 0 < np.prod(_fixed_sizes(tensor)) <= _SMALL:
            shape = _fixed_sizes(tensor)
        gains = np.broadcast_to(gains, shape).ravel()
        part = Part(part.tensor, part.op, gains.size, gains if columns.saturating else None, columns.rectified)
    parts.append(part)
    return np.arange(first, first + part.width, dtype=np.int32).reshape(shape)
