"""How each op's arguments change when its operands' axes are permuted.

A frame is a permutation: axis `a` of the tensor as the node knew it is axis `frame[a]` of the one that it now gets.
"""

from collections.abc import Callable

from qcompiler.ir import Builder, Dim, Node, dims, ops

Perm = tuple[int, ...]


def inverse(perm: Perm) -> Perm:
    return tuple(perm.index(axis) for axis in range(len(perm)))


def moved_inputs(node: Node) -> list[int]:
    """The inputs that follow a change of frame, or none if the node has no rule."""
    if node.op not in _RULES or node.fault or any(tensor.shape is None for tensor in node.tensors):
        return []
    if node.op in ops.BROADCASTING or node.op == "Concat":
        return list(range(len(node.inputs)))
    if node.op == "Convert" and {str(tensor.storage) for tensor in node.tensors} == {"int8", "uint8"}:
        return [] if node.output.exported else [0]  # an output's type may have no Transpose, and saves no bytes
    if node.op == "Gather":
        return [0] if node.inputs[1].rank <= 1 else []
    if node.op == "Pad" and node.input(3):
        return []
    return [0] if node.op == "Clip" or ops.has_constant_settings(node) else []


def renumber(b: Builder, node: Node, frame: Perm) -> Perm:
    """Edit the node's arguments for this frame. Returns the frame of its outputs."""
    return _RULES[node.op](b, node, frame)


def reshape_frames(before: tuple[Dim, ...], after: tuple[Dim, ...], frame: Perm) -> Perm | None:
    """The frame of a Reshape's output, if the axes that it merges or splits lie together in `frame`."""
    if 0 in before:
        return None
    sources = [axis for axis, dim in enumerate(before) if dim != 1]
    results = [axis for axis, dim in enumerate(after) if dim != 1]
    place = {axis: rank for rank, axis in enumerate(sorted(sources, key=lambda axis: frame[axis]))}
    keys: dict[int, int] = {}
    while sources and results:
        merged, split = [sources.pop(0)], [results.pop(0)]
        while (have := dims.product(before[a] for a in merged)) != (want := dims.product(after[a] for a in split)):
            short = have < want if isinstance(have, int) and isinstance(want, int) else dims.quotient(want, have)
            if not (sources if short else results):
                return None
            (merged if short else split).append((sources if short else results).pop(0))
        if any(place[second] != place[first] + 1 for first, second in zip(merged, merged[1:])):
            return None
        keys |= dict.fromkeys(split, place[merged[0]])
    if sources or results:
        return None
    return inverse(tuple(sorted(range(len(after)), key=lambda axis: keys.get(axis, -1))))


def _without(frame: Perm, axes: list[int]) -> Perm:
    kept = [place for axis, place in enumerate(frame) if axis not in axes]
    return tuple(sorted(kept).index(place) for place in kept)


def _axis(b: Builder, node: Node, frame: Perm) -> Perm:
    axis = node.attr("axis") % len(frame)
    node.attrs["axis"] = frame[axis]
    return frame if node.output.rank == len(frame) else _without(frame, [axis])


def _reduce(b: Builder, node: Node, frame: Perm) -> Perm:
    axes = ops.reduced_axes(node)
    if node.input(1):
        node.inputs[1] = b.const(sorted(frame[axis] for axis in axes))
    return frame if node.attr("keepdims") else _without(frame, axes)


def _per_axis(b: Builder, node: Node, frame: Perm) -> Perm:
    """Pad and Tile list a number for each axis."""
    node.inputs[1] = b.const(node.inputs[1].array.reshape(-1, len(frame))[:, inverse(frame)].ravel())
    return frame


def _slice(b: Builder, node: Node, frame: Perm) -> Perm:
    given = node.input(3)
    axes = [frame[axis] for axis in (given.ints if given else range(len(node.inputs[1].ints)))]
    node.inputs = [*node.inputs[:3], b.const(axes, node.inputs[1].dtype), *node.inputs[4:]]
    return frame


_RULES: dict[str, Callable[[Builder, Node, Perm], Perm]] = {
    **dict.fromkeys(ops.UNARY | ops.BROADCASTING, lambda b, node, frame: frame),
    **dict.fromkeys(("ArgMax", "ArgMin", "Concat", "Gather", "Split"), _axis),
    **dict.fromkeys(ops.REDUCTIONS, _reduce),
    **dict.fromkeys(("Pad", "Tile"), _per_axis),
    "Slice": _slice,
}
