"""Writing by index. A plain write becomes a Gather from the data and the updates, so it is exact and quantizes."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.builder import Size
from qcompiler.rewrites.decompositions.families.gathers import element_places, row_places
from qcompiler.rewrites.decompositions.indices import count, filled, flat, scalar, take
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.support.errors import Unsupported
from qcompiler.support.limits import MAX_FOLDED_BYTES


@decomposes("ScatterElements")
def scatter_elements(b: Builder, node: Node) -> Replacement:
    x, indices, updates = node.inputs
    places = flat(b, element_places(b, x, indices, node.attr("axis") % x.rank))
    return b.reshape(_scatter(b, flat(b, x), places, flat(b, updates), node.attr("reduction")), b.sizes(x))


@decomposes("ScatterND")
def scatter_slices(b: Builder, node: Node) -> Replacement:
    if node.marks.get("_into_zeros"):
        return None
    (x, indices, updates), reduction = node.inputs, node.attr("reduction")
    places, depth = row_places(b, x, indices)
    places, width = flat(b, places), b.size(x, *range(depth, x.rank))
    if reduction in ("none", "add"):
        rows, updates = b.reshape(x, [b.size(x, *range(depth)), width]), b.reshape(updates, [b.size(places, 0), width])
    else:
        places = flat(b, b.Add(b.Mul(b.Unsqueeze(places, [1]), scalar(b, width)), count(b, width)))
        rows, updates = flat(b, x), flat(b, updates)
    return b.reshape(_scatter(b, rows, places, updates, reduction), b.sizes(x))


@decomposes("TensorScatter")
def write_to_cache(b: Builder, node: Node) -> Replacement:
    cache, update, starts = node.inputs[0], node.inputs[1], node.input(2)
    axis = node.attr("axis") % cache.rank
    length, added = scalar(b, b.size(cache, axis)), scalar(b, b.size(update, axis))
    steps = offsets = count(b, b.size(cache, axis), cache.rank - axis - 1)
    if starts:
        offsets = b.Sub(steps, b.reshape(b.cast(starts, np.int32), [b.size(cache, 0), *[1] * (cache.rank - 1)]))
    if node.attr("mode") == "circular":
        offsets = b.Mod(offsets, length)
    sources = b.Where(b.And(b.GreaterOrEqual(offsets, 0), b.Less(offsets, added)), b.Add(offsets, length), steps)
    return b.GatherElements(b.concat([cache, update], axis), filled(b, sources, b.sizes(cache)), axis=axis)


def _scatter(b: Builder, rows: Tensor, places: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """`rows[places] = updates`, combined as `reduction` says."""
    length = b.size(rows, 0)
    if reduction == "none":
        return take(b, b.concat([rows, updates], 0), _sources(b, places, length))
    if rows.dtype == np.bool_:
        counted = _scatter(b, b.cast(rows, np.int32), places, b.cast(updates, np.int32), reduction)
        return b.cast(counted, np.bool_)
    if reduction == "add":
        return b.Add(rows, _summed(b, b.sizes(rows), places, updates))
    if reduction == "mean":
        shares = b.Add(_summed(b, [length], places, filled(b, b.const(1, np.int32), b.sizes(places))), 1)
        return b.Div(_scatter(b, rows, places, updates, "add"), b.cast(shares, rows.dtype))
    if reduction == "mul":
        if rows.typical_size * updates.typical_size * rows.dtype.itemsize > MAX_FOLDED_BYTES:
            raise Unsupported("multiplying this many updates into this many elements would take too much memory")
        factors = b.Where(b.Equal(count(b, length, 1), places), updates, 1)
        return b.Mul(rows, b.ReduceProd(factors, [1], keepdims=0))
    # Written in order of size, the most extreme update is the one that stays.
    ordered, order = b.op("TopK", [updates, b.vector(b.sizes(updates))], {"largest": int(reduction == "min")}, 2)
    written = _scatter(b, rows, take(b, places, order), ordered, "none")
    return b.Max(rows, written) if reduction == "max" else b.Min(rows, written)


def _summed(b: Builder, sizes: list[Size], places: Tensor, updates: Tensor) -> Tensor:
    zeros, indices = filled(b, b.const(0, updates.dtype), sizes), b.cast(b.Unsqueeze(places, [1]), np.int64)
    return b.ScatterND(zeros, indices, updates, reduction="add", _into_zeros=True)


def _sources(b: Builder, places: Tensor, length: Size) -> Tensor:
    """For each row, itself, or `length` plus the number of the last update that names it."""
    if places.value is not None and isinstance(length, int):
        if places.value.size and not 0 <= places.value.min() <= places.value.max() < length:
            raise Unsupported("an index is out of range")
        sources = np.arange(length, dtype=np.int32)
        np.maximum.at(sources, places.value, length + np.arange(places.value.size, dtype=np.int32))
        return b.const(sources)
    # TopK keeps equal places in their order, so the last of each run is the update that wins.
    ordered, order = b.op("TopK", [places, b.vector(b.sizes(places))], {}, 2)
    following = b.slice(b.concat([ordered, b.const([-1], np.int32)], 0), 0, 1)
    claims = b.Where(b.Equal(ordered, following), 0, b.Add(b.cast(order, np.int32), scalar(b, length)))
    return b.Max(_summed(b, [length], ordered, claims), count(b, length))
