"""Unique, by sorting."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.indices import count, flat, take
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("Unique", fragile=True)
def unique(b: Builder, node: Node) -> Replacement:
    x, axis = node.inputs[0], node.attr("axis")
    keys = flat(b, x) if axis is None else _ranks(b, b.move_axis(x, axis, 0))
    ordered, order = _sorted(b, keys)
    changes = b.Not(b.Equal(b.slice(ordered, 0, 1), b.slice(ordered, 0, 0, -1)))
    opens = b.Slice(b.concat([b.const([True]), changes], 0), [0], b.Shape(keys))  # each run of equal keys
    starts = take(b, b.NonZero(opens), b.const(0))
    firsts = take(b, order, starts)
    counts = b.Sub(b.slice(b.concat([starts, b.Shape(keys)], 0), 0, 1), starts)
    inverse = take(b, b.Sub(b.CumSum(b.cast(opens, np.int64), 0), 1), _sorted(b, order)[1])
    if node.attr("sorted") == 0:
        firsts, by_appearance = _sorted(b, firsts)
        counts, inverse = take(b, counts, by_appearance), take(b, _sorted(b, by_appearance)[1], inverse)
    return [take(b, keys, firsts) if axis is None else take(b, x, firsts, axis), firsts, inverse, counts]


def _sorted(b: Builder, keys: Tensor) -> list[Tensor]:
    """Ascending values, and where they were. Equal ones keep their order."""
    return b.op("TopK", [keys, b.Shape(keys)], {"largest": 0}, 2)


def _ranks(b: Builder, x: Tensor) -> Tensor:
    """For each slice along the first axis, how many come before it in a dictionary."""
    length, width = b.size(x, 0), b.size(x, *range(1, x.rank))
    mine, others = b.reshape(x, [length, 1, width]), b.reshape(x, [1, length, width])

    def first(holds: Tensor) -> Tensor:
        return b.ReduceMin(b.Where(holds, count(b, width), np.iinfo(np.int32).max), [2], keepdims=0)

    before = b.Less(first(b.Less(others, mine)), first(b.Greater(others, mine)))
    return b.ReduceSum(b.cast(before, np.int32), [1], keepdims=0)
