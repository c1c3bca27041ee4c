"""What to score for each output, read from the graph: the tensors, and the unlike parts that each joins."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array, Graph, Node, Tensor, ops

_PASS_THROUGH = ops.RESHAPES | {"Cast", "Transpose"}
_LARGEST_LABELLED = 1 << 26


@dataclass(frozen=True)
class Part:
    tensor: str  # where it is made
    op: str


@dataclass(frozen=True, eq=False)
class Scored:
    """A tensor to compare. `labels`, broadcast to its shape, give each element's index in `parts`."""

    name: str
    parts: tuple[Part, ...]
    labels: Array
    class_axis: int | None = None
    centred: bool = False  # logits mean the same whatever is added to them all


def probes(graph: Graph, known: Collection[str]) -> dict[str, list[Tensor]]:
    """For each output behind a selection such as TopK, the float tensors that enter the selecting region."""
    noisy: set[Tensor] = {tensor for tensor in graph.inputs if tensor.is_float}
    entering: dict[Tensor, dict[Tensor, None]] = {}
    for node in graph.nodes:
        if node.op in ("Shape", "Size") and node.inputs[0] not in entering:
            continue
        reads_noise = any(tensor in noisy for tensor in node.inputs)
        if (node.op in ops.SELECTIONS and reads_noise) or any(tensor in entering for tensor in node.inputs):
            sources: dict[Tensor, None] = {}
            for tensor in node.inputs:
                sources |= entering.get(tensor, {tensor: None} if tensor in noisy else {})
            entering |= dict.fromkeys(node.outputs, sources)
        elif reads_noise or any(tensor.is_float and tensor.value is not None for tensor in node.inputs):
            noisy.update(tensor for tensor in node.outputs if tensor.is_float)
    found = {
        output.name: [t for t in entering.get(output, ()) if t.producer is not None and t.name in known]
        for output in graph.outputs
    }
    return {name: tensors for name, tensors in found.items() if tensors}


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
        if node.op in ops.RESHAPES and x.is_static and tensor.is_static and x.typical_size <= _LARGEST_LABELLED:
            inner = _labels(x, parts, depth + 1)
            if inner.size == 1:
                return inner.reshape((1,) * rank)
            return np.broadcast_to(inner, x.static_shape).reshape(tensor.static_shape)
        if node.op == "Concat" and isinstance(tensor.dims[axis := node.attr("axis") % rank], int):
            pieces = [_labels(piece, parts, depth + 1) for piece in node.inputs]
            around = np.broadcast_shapes(*(p.shape[:axis] + p.shape[axis + 1 :] for p in pieces))
            shapes = [(*around[:axis], piece.extent(axis), *around[axis:]) for piece in node.inputs]
            return np.concatenate([np.broadcast_to(piece, shape) for piece, shape in zip(pieces, shapes)], axis)
    parts.append(Part(tensor.name, node.op if node else "input"))
    return np.full((1,) * rank, len(parts) - 1, np.uint16)
