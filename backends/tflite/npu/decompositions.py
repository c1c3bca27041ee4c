"""Rewrites into the ops that every phone NPU has."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from qcompiler.backend import Builder, Node, Replacement, Tensor, ops
from qcompiler.backends.tflite.extrema import least_by_greatest

_MOST_JOINED = 8
_MOST_RUNS = 16
_NEVER_NEGATIVE = ("Abs", "Exp", "Relu", "Rsqrt", "Sigmoid", "Softmax", "Sqrt")
_KEEP_SIGNS = ("Add", "AveragePool", "Concat", "Identity", "Mul", "ReduceMean", "ReduceSum", "Reshape", "Transpose")
_DEEPEST = 6


def _repeated(b: Builder, x: Tensor, counts: Sequence[int]) -> Tensor:
    for axis, count in enumerate(counts):
        x = _copies(b, x, axis, count)
    return x


def _copies(b: Builder, x: Tensor, axis: int, count: int) -> Tensor:
    if count <= _MOST_JOINED:
        return b.concat([x] * count, axis)
    groups, rest = divmod(count, _MOST_JOINED)
    return b.concat([_copies(b, _copies(b, x, axis, _MOST_JOINED), axis, groups), *[x] * rest], axis)


def _tile_by_joining(b: Builder, node: Node) -> Replacement:
    x, counts = node.inputs
    return None if counts.value is None else _repeated(b, x, counts.ints)


def _expand_by_joining(b: Builder, node: Node) -> Replacement:
    x, shape = node.inputs[0], node.output.static_shape
    sizes = [*[1] * (len(shape) - x.rank), *x.static_shape]
    return _repeated(b, b.reshape(x, sizes), [wanted // size for wanted, size in zip(shape, sizes)])


def index_runs(gather: Node) -> list[tuple[int, int]]:
    """Its constant indices as the bounds of slices, if a few will do."""
    x, indices = gather.inputs
    size = x.dims[gather.attr("axis")]
    if indices.value is None or not indices.value.size or not isinstance(size, int):
        return []
    places = indices.value.ravel() % size
    breaks = np.flatnonzero(np.diff(places) != 1) + 1
    return [(int(run[0]), int(run[-1]) + 1) for run in np.split(places, breaks)] if len(breaks) < _MOST_RUNS else []


def _gather_by_slicing(b: Builder, node: Node) -> Replacement:
    x, runs = node.inputs[0], index_runs(node)
    if not runs:
        return None
    axis = node.attr("axis") % x.rank
    return b.reshape(b.concat([b.slice(x, axis, *run) for run in runs], axis), node.output.static_shape)


def _divide_by_roots(b: Builder, node: Node) -> Replacement:
    """With r = rsqrt(|d|), 1 / d is r * r times the sign of d, and that sign is d * r * r."""
    *numerators, divisor = node.inputs
    if not divisor.is_float or divisor.value is not None:
        return None
    if root := divisor.made_by("Sqrt"):
        factors = [b.Rsqrt(root.inputs[0])]
    elif _is_never_negative(divisor, _DEEPEST):
        factors = [b.Rsqrt(divisor)] * 2
    else:
        inverse = b.Rsqrt(b.Abs(divisor))
        factors = [b.Mul(b.Mul(divisor, inverse), inverse), inverse, inverse]
    quotient, *rest = *numerators, *factors
    for factor in rest:
        quotient = b.Mul(quotient, factor)
    for part in b.nodes:
        part.fragile = part.fragile or node.op
    return quotient


def _is_never_negative(tensor: Tensor, depth: int) -> bool:
    node = tensor.producer
    if node is None or not depth:
        return tensor.value is not None and bool((tensor.value >= 0).all())
    operands = {each for each in node.inputs if each.name and each.is_float}
    if node.op in _NEVER_NEGATIVE or (node.op == "Mul" and len(operands) == 1):
        return True
    if (bounds := ops.clamp_bounds(node)) is not None:
        return min(bounds) >= 0
    if node.op == "Max":
        return any(_is_never_negative(each, depth - 1) for each in operands)
    return node.op in _KEEP_SIGNS and all(_is_never_negative(each, depth - 1) for each in operands)


DECOMPOSITIONS: Mapping[str, Sequence[Callable[[Builder, Node], Replacement]]] = {
    "Div": [_divide_by_roots],
    "Expand": [_expand_by_joining],
    "Gather": [_gather_by_slicing],
    "Reciprocal": [_divide_by_roots],
    "ReduceMin": [least_by_greatest],
    "Tile": [_tile_by_joining],
}
