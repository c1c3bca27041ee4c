"""Sequences and optionals are not tensors. Where their contents are known, their readers take those instead."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np

from qcompiler.ir.builder import Builder
from qcompiler.ir.graph import Node
from qcompiler.ir.tensor import Tensor
from qcompiler.support.errors import Unsupported

Item = Callable[[], Tensor]  # adds the nodes that compute it, so that unread items cost nothing
_SOURCES = ("SequenceConstruct", "SequenceEmpty", "SequenceMap", "SplitToSequence")
_EDITS = ("SequenceErase", "SequenceInsert")


def read_container(b: Builder, node: Node) -> Tensor | None:
    """What a node that reads a sequence or an optional gives. None for any other node."""
    reader = _READERS.get(node.op)
    return reader(b, node) if reader else None


def _items(b: Builder, sequence: Tensor) -> list[Item]:
    edits = []
    while node := sequence.made_by(*_EDITS, "Identity"):
        edits.append(node)
        sequence = node.inputs[0]
    source = sequence.made_by(*_SOURCES)
    if source is None:
        raise Unsupported(f"the contents of the sequence '{sequence.name}' are not known at compile time")
    if source.op == "SequenceMap":
        items = _mapped(b, source, source.outputs.index(sequence))
    else:
        items = _parts(b, source) if source.op == "SplitToSequence" else [_ready(tensor) for tensor in source.inputs]
    for edit in reversed(edits):
        position = edit.input(2 if edit.op == "SequenceInsert" else 1)
        if edit.op == "SequenceInsert":
            items.insert(position.ints[0] if position else len(items), _ready(edit.inputs[1]))
        elif edit.op == "SequenceErase":
            del items[_checked(position.ints[0] if position else -1, len(items))]
    return items


def _mapped(b: Builder, node: Node, position: int) -> list[Item]:
    """One output of the body for each item. Plain tensors, and what the body captures, are the same for all."""

    def apply(*row: Item) -> Tensor:
        return b.inline(node.bodies[0], [item() for item in row])[position]

    first = _items(b, node.inputs[0])
    others = [_items(b, x) if x.made_by(*_SOURCES, *_EDITS) else [_ready(x)] * len(first) for x in node.inputs[1:]]
    return [partial(apply, *row) for row in zip(first, *others)]


def _ready(tensor: Tensor) -> Item:
    return lambda: tensor


def _checked(position: int, length: int) -> int:
    if not -length <= position < length:
        raise Unsupported(f"a sequence of {length} has no item {position}")
    return position


def _parts(b: Builder, split: Node) -> list[Item]:
    x, lengths, axis = split.inputs[0], split.input(1), split.attr("axis")
    if lengths and lengths.rank:
        ends = list(accumulate(lengths.ints))
        return [partial(b.slice, x, axis, start, end) for start, end in zip([0, *ends], ends)]
    step = max(lengths.ints[0], 1) if lengths else 1
    return [partial(_even_part, b, split, b.const(i)) for i in range(-(-x.extent(axis) // step))]


def _even_part(b: Builder, split: Node, position: Tensor) -> Tensor:
    x, length, axis = split.inputs[0], split.input(1), split.attr("axis")
    if length is None and not split.attr("keepdims"):
        return b.Gather(x, b.reshape(position, []), axis=axis)
    step = b.cast(b.reshape(length, [1]), np.int64) if length else b.const([1])
    position, parts = b.cast(b.reshape(position, [1]), np.int64), _even_count(b, split, step)
    if position.value is None or position.ints[0] < 0:
        position = b.Mod(position, parts)
    start = b.Mul(position, step)
    return b.Slice(x, start, b.Add(start, step), [axis])


def _even_count(b: Builder, split: Node, step: Tensor) -> Tensor:
    return b.Div(b.Add(b.Sub(step, 1), b.size(split.inputs[0], split.attr("axis"))), step)


def _evenly_split(sequence: Tensor) -> Node | None:
    """Such parts can be read though their number, or the position, is known only at run time."""
    split = sequence.made_by("SplitToSequence")
    return split if split and (split.input(1) is None or split.inputs[1].rank == 0) else None


def _at(b: Builder, node: Node) -> Tensor:
    sequence, position = node.inputs
    if split := _evenly_split(sequence):
        return _even_part(b, split, position)
    items = _items(b, sequence)
    return items[_checked(position.ints[0], len(items))]()


def _length(b: Builder, node: Node) -> Tensor:
    if split := _evenly_split(node.inputs[0]):
        return b.reshape(_even_count(b, split, b.cast(split.input(1) or b.const(1), np.int64)), [])
    return b.const(len(_items(b, node.inputs[0])))


def _joined(b: Builder, node: Node) -> Tensor:
    parts, axis = [item() for item in _items(b, node.inputs[0])], node.attrs["axis"]
    return b.concat([b.Unsqueeze(part, [axis]) for part in parts] if node.attr("new_axis") else parts, axis)


def _content(node: Node) -> Tensor | None:
    optional = node.input(0)
    if optional and (wrapper := optional.made_by("Optional")):
        return wrapper.input(0)
    if optional and optional.shape is None:
        raise Unsupported(f"whether '{optional.name}' holds a tensor is not known at compile time")
    return optional


_READERS: dict[str, Callable[[Builder, Node], Tensor | None]] = {
    "ConcatFromSequence": _joined,
    "OptionalGetElement": lambda b, node: _content(node),
    "OptionalHasElement": lambda b, node: b.const(_content(node) is not None),
    "SequenceAt": _at,
    "SequenceLength": _length,
}
