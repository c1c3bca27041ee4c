"""A detector's last steps add small distances to large anchors, and then multiply by each anchor's stride.

On one 8-bit scale the sum keeps few of the distances' bits, and the stride magnifies what was lost. The same function
loses far less with the anchors added last, and not at all where they cancel.
"""

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Replacement, ops, rewrite
from qcompiler.ir.walks import reachable
from qcompiler.rewrites.affine import Affine
from qcompiler.target.target import Context, Stage, graph_pass

_UNEVEN = 2.0  # the largest factor over the smallest


@graph_pass("simplify-decoders", Stage.CANONICALIZE, level=2, order=165)
def simplify_decoders(graph: Graph, context: Context) -> None:
    """After the last layers, add constant offsets such as anchors last, and drop those that cancel."""
    layers = filter(ops.is_heavy, graph.nodes)
    before_layers = set(reachable(layers, lambda node: (t.producer for t in node.inputs if t.producer)))
    if not before_layers or graph.prequantized:
        return

    def rule(b: Builder, node: Node) -> Replacement:
        if node in before_layers or node.fragile:
            return None
        return _offsets_last(b, node) if node.op in ("Add", "Sub") else _scale_first(b, node)

    rewrite(graph, rule, revisit=True, bodies=False)


def _offsets_last(b: Builder, node: Node) -> Replacement:
    """(a + x) - (a - y) is x + y."""
    first, second = (Affine.of(tensor.producer) for tensor in node.inputs)
    if not (first and second and _is_offset(first) and _is_offset(second)) or first.x.shape != second.x.shape:
        return None
    sign = 1 if node.op == "Add" else -1
    signs, offset = (float(first.gain), sign * float(second.gain)), first.shift + sign * second.shift
    if max(signs) < 0:
        return b.Sub(offset, b.Add(first.x, second.x))
    plus, other = (first.x, second.x) if signs[0] > 0 else (second.x, first.x)
    varying = b.Add(plus, other) if min(signs) > 0 else b.Sub(plus, other)
    return b.Add(varying, offset) if offset.any() else varying


def _is_offset(affine: Affine) -> bool:
    return affine.shift.size > 1 and affine.gain.ndim == 0 and abs(affine.gain) == 1


def _scale_first(b: Builder, node: Node) -> Replacement:
    """(x + a) * s is x * s + a * s, in each part of a Concat too."""
    scale = Affine.of(node) if node.op in ("Mul", "Div") else None
    if scale is None or not _is_uneven(scale.gain) or scale.x.sole_consumer is not node or scale.x.exported:
        return None
    if join := scale.x.made_by("Concat"):
        axis = join.attr("axis") % scale.x.rank
        alike = ((1,) * scale.x.rank + scale.gain.shape)[axis - scale.x.rank] == 1
        if alike and any(_chain(Affine(part, scale.gain, scale.shift)).shift.any() for part in join.inputs):
            return b.Concat(*(b.Mul(part, scale.gain) for part in join.inputs), axis=axis)
        return None
    whole = _chain(scale)
    return b.Add(b.Mul(whole.x, whole.gain), whole.shift) if whole.shift.any() else None


def _is_uneven(gain: Array) -> bool:
    return bool(gain.size > 1 and np.abs(gain).max() >= _UNEVEN * np.abs(gain).min())


def _chain(last: Affine) -> Affine:
    """With the constant scales and shifts before it that nothing else reads."""
    while last.x.sole_consumer and not last.x.exported and (earlier := Affine.of(last.x.producer)):
        last = Affine(earlier.x, earlier.gain * last.gain, earlier.shift * last.gain + last.shift)
    return last
