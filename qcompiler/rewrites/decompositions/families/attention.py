"""Attention and rotary embeddings, as matrix products and arithmetic. Heads are [batch, heads, length, size]."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.builder import Size
from qcompiler.rewrites.decompositions.registry import decomposes

_NEVER = np.float32(-np.inf)


def split_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    if x.rank == 4:
        return x
    return b.transpose(b.reshape(x, [*b.sizes(x)[:2], heads, x.extent(2) // heads]), (0, 2, 1, 3))


def join_heads(b: Builder, x: Tensor) -> Tensor:
    return b.reshape(b.transpose(x, (0, 2, 1, 3)), [b.size(x, 0), b.size(x, 2), b.size(x, 1, 3)])


def positions(b: Builder, length: Size) -> Tensor:
    return b.Range(0, b.scalar(length), 1)


def visible(b: Builder, queries: Tensor, keys: Tensor, behind: int, ahead: int) -> list[Tensor]:
    """Masks of the key positions that each query position may see. A negative reach has no limit."""
    rows = b.Unsqueeze(queries, [-1])
    masks = [b.GreaterOrEqual(keys, b.Sub(rows, behind))] if behind >= 0 else []
    return [*masks, b.LessOrEqual(keys, b.Add(rows, ahead) if ahead else rows)] if ahead >= 0 else masks


def total_bias(b: Builder, masks: Iterable[Tensor | None]) -> Tensor | None:
    """Boolean and additive masks, as one to add."""
    biases = [mask if mask.is_float else b.Where(mask, np.float32(0), _NEVER) for mask in masks if mask]
    return reduce(b.Add, biases) if biases else None


def attend(
    b: Builder, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float | None, softcap: float = 0
) -> list[Tensor]:
    """The result, then the scores at each stage: scaled, capped, with the bias, and as probabilities."""
    scaled = _per_group(b, b.Mul(q, scale or q.extent(3) ** -0.5), b.transpose(k, (0, 1, 3, 2)))
    capped = b.Mul(b.Tanh(b.Mul(scaled, 1 / softcap)), softcap) if softcap > 0 else scaled
    biased = b.Add(capped, bias) if bias else capped
    weights = b.Softmax(biased, axis=-1)
    return [_per_group(b, weights, v), scaled, capped, biased, weights]


def _per_group(b: Builder, left: Tensor, right: Tensor) -> Tensor:
    """A product in which several heads of `left` share one of `right`: their rows are stacked, so nothing is copied."""
    if left.dims[1] == right.dims[1]:
        return b.MatMul(left, right)
    batch, heads, rows, inner = b.sizes(left)
    groups = right.extent(1)
    stacked = b.reshape(left, [batch, groups, b.times(left.extent(1) // groups, rows), inner])
    return b.reshape(b.MatMul(stacked, right), [batch, heads, rows, b.size(right, 3)])


@decomposes("Attention")
def attention(b: Builder, node: Node) -> Replacement:
    counts = node.attr("q_num_heads"), node.attr("kv_num_heads"), node.attr("kv_num_heads")
    q, k, v = (split_heads(b, x, heads) for x, heads in zip(node.inputs, counts))
    if node.input(4):
        k, v = b.Concat(node.inputs[4], k, axis=2), b.Concat(node.inputs[5], v, axis=2)
    bias = total_bias(b, _masks(b, node, q, k))
    # A row that may see no key is zero. That is found on the mask, which is smaller than the scores.
    alive = b.Greater(b.ReduceMax(bias, [-1]), _NEVER) if bias else None
    if alive and ((alive.value is not None and alive.value.all()) or _sees_a_key(node)):
        alive = None
    safe_bias = b.Where(alive, bias, 0.0) if alive else bias
    y, scaled, capped, biased, weights = attend(b, q, k, v, safe_bias, node.attr("scale"), node.attr("softcap"))
    if alive:
        y, weights = (b.Mul(x, b.cast(alive, np.float32)) for x in (y, weights))
        biased = b.Add(capped, bias)
    scores = (scaled, capped, biased, weights)[node.attr("qk_matmul_output_mode")]
    return [join_heads(b, y) if node.inputs[0].rank == 3 else y, k, v, scores]


def _sees_a_key(node: Node) -> bool:
    return not (node.input(3) or node.input(6) or node.attr("left_window_size") >= 0)


def _masks(b: Builder, node: Node, q: Tensor, k: Tensor) -> list[Tensor | None]:
    mask, past, lengths = node.input(3), node.input(4), node.input(6)
    queries, keys = positions(b, b.size(q, 2)), positions(b, b.size(k, 2))
    if mask and mask.dims[-1] != k.dims[2]:  # the keys beyond a short mask are hidden
        missing = b.Sub(b.vector([b.size(k, 2)]), b.vector([b.size(mask, -1)]))
        mask = b.Pad(mask, b.vector([*[0] * (2 * mask.rank - 1), missing]), _NEVER if mask.is_float else None)
    masks = [mask]
    if past:
        queries = b.Add(queries, b.size(past, 2))
    elif lengths:
        queries = b.Add(queries, b.Sub(b.reshape(lengths, [-1, 1, 1]), b.size(q, 2)))
        masks.append(b.Less(keys, b.reshape(lengths, [-1, 1, 1, 1])))
    ahead = 0 if node.attr("is_causal") else node.attr("right_window_size")
    return [*masks, *visible(b, queries, keys, node.attr("left_window_size"), ahead)]


def rotate(b: Builder, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Turn the first pairs of each head. `cos` and `sin` are [batch, length, pairs]."""
    pairs, size = cos.extent(-1), x.extent(-1)
    cos, sin = b.Unsqueeze(cos, [1]), b.Unsqueeze(sin, [1])
    if interleaved:
        real, imaginary = (b.slice(x, -1, start, 2 * pairs, 2) for start in (0, 1))
    else:
        real, imaginary = (b.slice(x, -1, start, start + pairs) for start in (0, pairs))
    parts = [b.Sub(b.Mul(real, cos), b.Mul(imaginary, sin)), b.Add(b.Mul(real, sin), b.Mul(imaginary, cos))]
    if interleaved:
        parts = [b.reshape(b.concat([b.Unsqueeze(part, [-1]) for part in parts], -1), [*b.sizes(x)[:3], 2 * pairs])]
    return b.concat([*parts, b.slice(x, -1, 2 * pairs)] if size > 2 * pairs else parts, -1)


def rotary(b: Builder, node: Node, heads: int, caches: Iterable[Tensor], ids: Tensor | None) -> Tensor:
    x = split_heads(b, node.inputs[0], heads)
    pairs = (node.attr("rotary_embedding_dim") or x.extent(-1)) // 2
    cos, sin = (b.slice(b.Gather(cache, ids) if ids else cache, -1, 0, pairs) for cache in caches)
    turned = rotate(b, x, cos, sin, bool(node.attr("interleaved")))
    return join_heads(b, turned) if node.inputs[0].rank == 3 else turned


@decomposes("RotaryEmbedding")
def rotary_embedding(b: Builder, node: Node) -> Replacement:
    return rotary(b, node, node.attr("num_heads"), node.inputs[1:3], node.input(3))
