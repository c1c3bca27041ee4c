"""ONNX Runtime's own attention ops."""

from collections.abc import Iterable

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.families.attention import (
    attend,
    join_heads,
    positions,
    rotary,
    rotate,
    split_heads,
    total_bias,
    visible,
)
from qcompiler.rewrites.decompositions.families.contrib import contrib
from qcompiler.rewrites.decompositions.families.products import dense
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.support.errors import Unsupported


def _refuse_extras(node: Node, attrs: str, inputs: Iterable[int] = (), outputs: Iterable[int] = ()) -> None:
    extras = [f"the attribute {name}" for name in attrs.split() if node.attr(name) not in (None, 0, -1)]
    extras += [f"the input '{node.inputs[i].name}'" for i in inputs if node.input(i)]
    extras += [f"the output '{node.outputs[i].name}'" for i in outputs if node.wants(i)]
    if extras:
        raise Unsupported(f"{extras[0]} is not supported; export the model without ONNX Runtime's optimizer")


def _padding(b: Builder, mask: Tensor, q: Tensor, keys: Tensor) -> Tensor:
    """Which keys are real, from a mask of ones, from each sequence's end, or from its end and then its start."""
    if mask.rank in (2, 3):
        return b.Greater(b.Unsqueeze(mask, [1, 2][: 4 - mask.rank]), 0)
    if mask.rank != 1 or (mask.is_static and q.dims[0] not in (mask.dims[0], mask.extent(0) / 2)):
        raise Unsupported(f"a mask of shape {list(mask.dims)} is not supported")
    batch, bounds = b.vector([b.size(q, 0)]), b.reshape(b.cast(mask, np.int64), [-1, 1, 1, 1])
    before_end = b.Less(keys, b.Slice(bounds, [0], batch))
    if mask.dims[0] == q.dims[0]:
        return before_end
    starts = b.Slice(b.Concat(bounds, b.Mul(bounds, 0), axis=0), batch, b.Mul(batch, 2))  # zeros, if it has none
    return b.And(before_end, b.GreaterOrEqual(keys, starts))


def _multi_head(
    b: Builder, node: Node, operands: Iterable[Tensor], past: list[Tensor], mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and the keys and values with their past."""
    q, k, v = (split_heads(b, x, node.attrs["num_heads"]) for x in operands)
    queries = positions(b, b.size(q, 2))
    if past:
        k, v, queries = b.Concat(past[0], k, axis=2), b.Concat(past[1], v, axis=2), b.Add(queries, b.size(past[0], 2))
    keys, hidden = positions(b, b.size(k, 2)), np.float32(node.attr("mask_filter_value", -10000))
    padding = mask and b.Where(_padding(b, mask, q, keys), np.float32(0), hidden)
    causal = visible(b, queries, keys, -1, 0 if node.attr("unidirectional") else -1)
    y = attend(b, q, k, v, total_bias(b, [padding, node.input(5), *causal]), node.attr("scale"))[0]
    return join_heads(b, y), k, v


@decomposes(*contrib("Attention"))
def projected_attention(b: Builder, node: Node) -> Replacement:
    _refuse_extras(node, "do_rotary past_present_share_buffer")
    x, weights, bias, past = node.inputs[0], node.inputs[1], node.input(2), node.input(4)
    sizes = node.attr("qkv_hidden_sizes") or [weights.extent(1) // 3] * 3
    biases = b.split(bias, sizes, 0) if bias else [None] * 3
    operands = [dense(b, x, *part) for part in zip(b.split(b.transpose(weights, (1, 0)), sizes, 0), biases)]
    y, *present = _multi_head(b, node, operands, [b.Gather(past, i) for i in (0, 1)] if past else [], node.input(3))
    return [y, b.concat([b.Unsqueeze(part, [0]) for part in present], 0) if node.wants(1) else None]


@decomposes(*contrib("MultiHeadAttention"))
def multi_head_attention(b: Builder, node: Node) -> Replacement:
    _refuse_extras(node, "", inputs=(8, 9), outputs=(3,))
    operands, bias = list(node.inputs[:3]), node.input(3)
    if not node.input(2):
        raise Unsupported("packed keys and values are not supported")
    if bias:  # keys and values that come split into heads have theirs already
        width = operands[0].extent(2)
        biases = b.split(bias, [width, width, bias.extent(0) - 2 * width], 0)
        operands = [b.Add(x, part) if x.rank == 3 else x for x, part in zip(operands, biases)]
    return _multi_head(b, node, operands, node.inputs[6:8] if node.input(6) else [], node.input(4))


@decomposes(*contrib("RotaryEmbedding"))
def rotary_embedding(b: Builder, node: Node) -> Replacement:
    _refuse_extras(node, "is_packed_batching")
    x, ids, cos, sin = node.inputs
    if ids.rank < 2:  # only the first position
        ids = b.Unsqueeze(b.Add(positions(b, b.size(x, -2)), ids), [0])
    return rotary(b, node, node.attr("num_heads") or x.extent(-1) // (2 * cos.extent(1)), (cos, sin), ids)


@decomposes(*contrib("GroupQueryAttention"))
def group_query_attention(b: Builder, node: Node) -> Replacement:
    extras = "smooth_softmax sliding_window_cache kv_cache_bit_width"
    _refuse_extras(node, extras, inputs=range(10, len(node.inputs)), outputs=(3,))
    heads = [node.attrs["num_heads"], *[node.attrs["kv_num_heads"]] * 2]
    if node.input(1):
        q, k, v = (split_heads(b, x, count) for x, count in zip(node.inputs, heads))
    else:
        q, k, v = b.split(split_heads(b, node.inputs[0], sum(heads)), heads, 1)
    if node.attr("causal") == 0:
        raise Unsupported("it must be causal")
    length, total = b.size(q, 2), b.reshape(b.cast(node.inputs[6], np.int64), [1])
    ends = b.Add(b.reshape(b.cast(node.inputs[5], np.int64), [-1, 1]), 1)
    cached = b.Max(b.Sub(ends, length), 0)  # a padded prompt is shorter than its rows
    queries = b.Add(cached, positions(b, length))
    if node.attr("do_rotary"):
        cos, sin = (b.Gather(cache, node.input(9) or queries) for cache in node.inputs[7:9])
        q, k = (rotate(b, x, cos, sin, bool(node.attr("rotary_interleaved"))) for x in (q, k))
    keys = positions(b, b.Max(total, b.size(node.inputs[3], 2)) if node.input(3) else b.size(k, 2))
    if node.input(3):
        k, v = (_append(b, past, new, cached, keys) for past, new in zip(node.inputs[3:5], (k, v)))
    window = node.attr("local_window_size", -1)
    masks = visible(b, b.Unsqueeze(queries, [1]), keys, window - 1, 0)
    y = attend(b, q, k, v, total_bias(b, masks), node.attr("scale"), node.attr("softcap", 0))[0]
    return [join_heads(b, y), k, v]


def _append(b: Builder, past: Tensor, new: Tensor, cached: Tensor, slots: Tensor) -> Tensor:
    """A cache with these slots: for each sequence its `cached` past rows, then the new ones, then zeros."""
    batch, heads, length, size = b.sizes(new)
    rows = b.transpose(b.Pad(b.Concat(past, new, axis=2), [0, 0, 0, 0, 0, 0, 1, 0]), (0, 2, 1, 3))
    later = b.Add(b.Min(b.Sub(slots, cached), length), b.size(past, 2))
    starts = b.Mul(b.Unsqueeze(positions(b, batch), [1]), b.size(rows, 1))
    picked = b.Gather(b.reshape(rows, [-1, heads, size]), b.Add(b.Where(b.Less(slots, cached), slots, later), starts))
    return b.transpose(picked, (0, 2, 1, 3))
