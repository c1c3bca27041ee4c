"""Recipes for ops that move, pick or reduce elements."""

import numpy as np

from qcompiler.ir import ops
from tests.fuzz.elementwise import any_type
from tests.fuzz.recipes import recipe


def _tensor(s, lowest=1):
    return s.pick(lowest, dtype=any_type(s))


def _indices(s, shape, size):
    return s.rng.integers(-size, size, shape)


@recipe("Transpose", weight=7)
def transpose(s, op):
    x = _tensor(s, 2)
    s.add(op, x, perm=s.rng.permutation(x.rank).tolist())


@recipe("Reshape", weight=6)
def reshape(s, op):
    x = _tensor(s)
    shape = x.shape
    for _ in range(s.number(1, 2)):
        at = s.number(0, len(shape) - 1)
        factor = s.one(*(n for n in (1, 2, 3, 4) if shape[at] % n == 0))
        merged = s.chance(0.5) and at + 1 < len(shape)
        shape[at : at + 1 + merged] = [shape[at] * shape[at + 1]] if merged else [factor, shape[at] // factor]
    if shape[0] == x.shape[0] and s.chance(0.4):
        batch = s.add("Slice", s.add("Shape", x, final=True), [0], [1], final=True)
        s.add(op, x, s.add("Concat", batch, [*shape[1:-1], -1], axis=0, final=True))
    else:
        s.add(op, x, [s.one(-1, shape[0], 0 if shape[0] == x.shape[0] else -1), *shape[1:]])


@recipe("Flatten", "Squeeze", "Unsqueeze", weight=3)
def relabel(s, op):
    x = _tensor(s)
    if op == "Flatten":
        s.add(op, x, axis=s.axis(x))
    else:
        s.add(op, x, [int(np.argmin(x.shape)) if op == "Squeeze" else s.axis(x)])


@recipe("Concat", weight=5)
def concat(s, op):
    x = _tensor(s)
    axis, parts = s.axis(x), [x]
    for _ in range(s.one(1, 1, 2, 5)):
        shape = x.shape
        shape[axis] = s.one(shape[axis], shape[axis], 1, 2, 0)
        parts.insert(s.number(0, len(parts)), s.operand(shape, x.array.dtype))
    s.add(op, *parts, axis=axis)


@recipe("Split", weight=2)
def split(s, op):
    x = _tensor(s)
    axis, parts = s.axis(x), s.number(2, 3)
    if s.chance(0.5):
        s.add(op, x, [1, x.shape[axis] - 1], axis=axis, outputs=2)
    else:
        s.add(op, x, axis=axis, outputs=parts, **({"num_outputs": parts} if s.opset >= 18 else {}))


@recipe("Slice", weight=4)
def slice_(s, op):
    x = _tensor(s)
    axes = s.axes(x)[:2]
    spans = [
        s.one((0, 2, 1), (1, 2**63 - 1, 1), (0, -1, 1), (-1, -99, -1), (0, 99, 2), (-2, 9, 1), (9, 0, -2)) for _ in axes
    ]
    starts, ends, steps = zip(*spans)
    s.add(op, x, s.either(starts), s.either(ends), axes, steps)


@recipe("Expand", "Tile", weight=2)
def repeat(s, op):
    x = _tensor(s, 0)
    grown = [s.one(1, size) if size > 1 else s.one(1, 3) for size in x.shape]
    s.add(op, x, s.either([2] * s.number(0, 1) + grown if op == "Expand" else s.numbers(x.rank, 1, 2), np.int64))


@recipe("Pad", weight=3)
def pad(s, op):
    x, mode = _tensor(s), s.one("constant", "constant", "constant", "reflect", "edge", "wrap")
    pads = [s.one(0, 0, 1, 2, -(mode == "constant")) * (i % x.rank >= x.rank - 2) for i in range(2 * x.rank)]
    s.add(op, x, pads, *[s.draw((), x.array.dtype)] * s.chance(0.3), mode=mode)


@recipe("Gather", weight=3)
def gather(s, op):
    x = s.weights(70, 64) if s.chance(0.1) else _tensor(s)
    axis = s.axis(x)
    s.add(op, x, s.either(_indices(s, s.one((), (3,), (2, 2)), x.shape[axis]), s.one(np.int32, np.int64)), axis=axis)


@recipe("GatherElements", "ScatterElements", weight=2)
def by_element(s, op):
    x = _tensor(s)
    axis, shape = s.axis(x), [s.number(1, size) for size in x.shape]
    indices = s.either(_indices(s, shape, x.shape[axis]))
    if op == "GatherElements":
        s.add(op, x, indices, axis=axis)
    else:
        s.add(op, x, indices, s.operand(shape, x.array.dtype), axis=axis, **_reduction(s))


def _reduction(s):
    return {"reduction": s.one("add", "mul", "max", "min")} if s.chance(0.5) else {}


@recipe("GatherND", "ScatterND", weight=2)
def by_slice(s, op):
    x = _tensor(s)
    depth, dtype = s.number(1, x.rank), x.array.dtype
    places = s.rng.permutation(int(np.prod(x.shape[:depth])))[:3]
    indices = s.either(
        np.stack(np.unravel_index(places, x.shape[:depth]), -1) - np.multiply(x.shape[:depth], s.one(0, 1))
    )
    if op == "GatherND":
        s.add(op, x, indices)
    else:
        s.add(op, x, indices, s.operand([len(places), *x.shape[depth:]], dtype), **_reduction(s))


@recipe(*sorted(ops.REDUCTIONS), "ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", weight=7)
def reduction(s, op):
    x, keep = _tensor(s), s.one(0, 1)
    if s.opset >= 18 or op == "ReduceSum":
        s.add(op, x, *[s.axes(x)] * s.chance(0.9), keepdims=keep)
    else:
        s.add(op, x, axes=s.axes(x), keepdims=keep)


@recipe("Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization", weight=4)
def along_axis(s, op):
    x = s.pick(1)
    s.add(op, x, axis=s.one(-1, s.axis(x)))


@recipe("ArgMax", "ArgMin")
def arg_extremum(s, op):
    x = _tensor(s)
    s.add(op, x, axis=s.axis(x), keepdims=s.one(0, 1), select_last_index=s.one(0, 0, 1))


@recipe("TopK")
def top_k(s, op):
    x = _tensor(s)
    axis = s.axis(x)
    _, indices = s.add(op, x, [s.number(1, x.shape[axis])], axis=axis, largest=s.one(0, 1, 1), outputs=2)
    if s.chance(0.5):
        s.add("GatherElements", s.operand(x.shape), indices, axis=axis)


@recipe("CumSum", "CumSum", "CumProd")
def running(s, op):
    x = _tensor(s)
    s.add(op, x, s.axis(x), exclusive=s.one(0, 1), reverse=s.one(0, 1))


@recipe("Trilu")
def triangle(s, op):
    s.add(op, _tensor(s, 2), s.either(s.number(-2, 2)), upper=s.one(0, 1))


@recipe("Shape", "Size", "NonZero", "Unique")
def describe(s, op):
    s.add(op, _tensor(s), final=op in ("NonZero", "Unique"))


@recipe("Compress", "ReverseSequence", "OneHot", "EyeLike", "Det", "ConstantOfShape", "Range", weight=2)
def rare(s, op):
    x = s.pick(2, 3)
    if op == "Compress":
        s.add(op, x, s.operand(x.shape[1:2], np.bool_), axis=1, final=True)
    elif op == "ReverseSequence":
        s.add(op, x, s.either(s.numbers(x.shape[1], 1, x.shape[0])))
    elif op == "OneHot":
        s.add(op, s.pick(1, 3, np.int64), 5, [0.5, 2.0], axis=s.one(0, -1))
    elif op == "ConstantOfShape":
        s.add("Add", x, s.add(op, s.add("Shape", x)))
    elif op == "Range":
        s.add(op, s.number(-2, 1), s.add("Gather", s.add("Shape", x), 0), s.one(1, 2))
    else:
        s.add(op, x)
