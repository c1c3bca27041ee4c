"""Small identities that remove a node."""

import math

from qcompiler.ir import Builder, Node, Replacement, ops


def simplify_node(b: Builder, node: Node) -> Replacement:
    rule = _RULES.get(node.op)
    return rule(b, node) if rule and not node.fault and node.output.shape is not None else None


def _same_shape(b: Builder, node: Node) -> Replacement:
    return node.inputs[0] if node.inputs[0].shape == node.output.shape else None


def _reshape(b: Builder, node: Node) -> Replacement:
    x, sizes = node.inputs
    earlier = x.made_by(*ops.RESHAPES)
    if earlier and not x.pinned and sizes.value is not None and 0 not in sizes.ints:
        return b.again(node, earlier.inputs[0], sizes)
    return _same_shape(b, node)


def _slice(b: Builder, node: Node) -> Replacement:
    return _same_shape(b, node) if all(span.step == 1 for span in ops.slice_ranges(node).values()) else None


def _pad(b: Builder, node: Node) -> Replacement:
    return None if node.inputs[1].array.any() else node.inputs[0]


def _concat(b: Builder, node: Node) -> Replacement:
    kept = [tensor for tensor in node.inputs if tensor.dims[node.attr("axis")] != 0] or node.inputs[:1]
    return b.concat(kept, node.attr("axis")) if len(kept) < len(node.inputs) or len(kept) == 1 else None


def _clamp(b: Builder, node: Node) -> Replacement:
    x, outer = node.inputs[0], ops.clamp_bounds(node)
    if outer is None or not x.is_float:
        return None
    if outer == (-math.inf, math.inf):
        return x
    inner = ops.clamp_bounds(x.producer) if x.producer else None
    if inner is None or x.sole_consumer is not node or (x.pinned and not x.pinned.same(node.output.pinned)):
        return b.Relu(x) if node.op == "Clip" and outer == (0, math.inf) else None
    low, high = max(inner[0], outer[0]), min(inner[1], outer[1])
    return b.Clip(x.inputs[0].inputs[0], low, high) if low <= high else None


def _extremum(b: Builder, node: Node) -> Replacement:
    """Against a number, Max and Min are clamps, which fuse."""
    for x, bound in (node.inputs, node.inputs[::-1]) if len(node.inputs) == 2 else ():
        if bound.scalar is not None and x.is_float and x.shape == node.output.shape:
            return b.Clip(x, bound.scalar) if node.op == "Max" else b.Clip(x, None, bound.scalar)
    return None


def _power(b: Builder, node: Node) -> Replacement:
    x, exponent = node.inputs
    if x.shape != node.output.shape or not x.is_float:
        return None
    return x if exponent.scalar == 1 else b.Mul(x, x) if exponent.scalar == 2 else None


def _where(b: Builder, node: Node) -> Replacement:
    condition = node.inputs[0].array
    chosen = node.inputs[1] if condition.all() else None if condition.any() else node.inputs[2]
    return chosen if chosen and chosen.shape == node.output.shape else None


_RULES = {
    **dict.fromkeys(("Expand", "Tile"), _same_shape),
    **dict.fromkeys(ops.CLAMPS, _clamp),
    **dict.fromkeys(("Max", "Min"), _extremum),
    "Cast": lambda b, node: node.inputs[0] if node.inputs[0].dtype == node.output.dtype else None,
    "Concat": _concat,
    "Pad": _pad,
    "Pow": _power,
    "Reshape": _reshape,
    "Slice": _slice,
    "Where": _where,
}
