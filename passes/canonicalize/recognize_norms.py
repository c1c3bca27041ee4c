"""LayerNorm and RMSNorm, which exporters write out as reductions and arithmetic."""

from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.formulas import both_orders, coefficients, scalar_step
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("recognize-norms", Stage.CANONICALIZE, level=1, order=110)
def recognize_norms(graph: Graph, context: Context) -> None:
    """Replace the arithmetic that spells LayerNorm or RMSNorm over one axis with that op."""
    rewrite(graph, lambda b, node: _quotient(b, node) or _distributed(b, node), revisit=True)
    rewrite(graph, _absorb_affine)


@dataclass(frozen=True)
class _Spread:
    """`sqrt(mean(square) + epsilon)` along an axis."""

    square: Tensor
    axis: int
    epsilon: float

    def measures(self, x: Tensor) -> bool:
        return coefficients(self.square, x) == [0, 0, 1]

    def normalize(self, b: Builder, x: Tensor, op: str) -> Tensor:
        ones = np.ones(x.extent(self.axis), np.float32)
        (normal,) = b.op(op, [b.move_axis(x, self.axis, -1), ones], {"axis": -1, "epsilon": self.epsilon})
        return b.move_axis(normal, -1, self.axis)


def _mean(tensor: Tensor) -> tuple[Tensor, int] | None:
    """The tensor and the one axis that this is the mean of."""
    node = tensor.made_by("ReduceMean")
    if node is None or not node.attr("keepdims") or not tensor.is_float or len(axes := ops.reduced_axes(node)) != 1:
        return None
    return node.inputs[0], axes[0]


def _spread(tensor: Tensor, power: float) -> _Spread | None:
    """The tensor as `(mean(square) + epsilon) ** power`."""
    node = tensor.made_by("Sqrt", "Reciprocal", "Div", "Pow")
    if node and node.op == "Div":
        return _spread(node.inputs[1], -power) if node.inputs[0].scalar == 1 else None
    if node:
        exponent = {"Sqrt": 0.5, "Reciprocal": -1}.get(node.op) or node.inputs[1].scalar
        return _spread(node.inputs[0], power / exponent) if exponent in (0.5, -0.5, -1) else None
    step = scalar_step(tensor.producer)
    mean = _mean(step.x) if step and power == 1 and step.gain.item() == 1 and step.shift.item() > 0 else None
    return _Spread(*mean, step.shift.item()) if step and mean else None


def _uncentred(centred: Tensor, axis: int) -> Tensor | None:
    """The x in `x - mean(x)`."""
    node = centred.made_by("Sub")
    return node.inputs[0] if node and _mean(node.inputs[1]) == (node.inputs[0], axis) else None


def _quotient(b: Builder, node: Node) -> Tensor | None:
    """`x / spread(x)`, where x may be centred first."""
    if node.op not in ("Mul", "Div"):
        return None
    for x, divisor in both_orders(node)[: 1 if node.op == "Div" else 2]:
        spread = _spread(divisor, 0.5 if node.op == "Div" else -0.5)
        if spread and spread.measures(x):
            source = _uncentred(x, spread.axis)
            return spread.normalize(b, source or x, "LayerNormalization" if source else "RMSNormalization")
    return None


def _distributed(b: Builder, node: Node) -> Tensor | None:
    """TensorFlow's `x * k + (bias - mean * k)`, where k is `scale / spread(x - mean)`."""
    for scaled, offset in both_orders(node) if node.op == "Add" else ():
        difference = offset.made_by("Sub")
        if difference is None or difference.inputs[0].value is None:
            continue
        bias, shifted = difference.inputs
        for x, k in both_orders(scaled.made_by("Mul")):
            mean = next((one for one, other in both_orders(shifted.made_by("Mul")) if other is k), None)
            for inverse, scale in both_orders(k.made_by("Mul")) or [(k, b.const(1.0))]:
                spread = _spread(inverse, -0.5)
                if mean and spread and _mean(mean) == (x, spread.axis) and _is_deviation(spread, x):
                    return b.Add(b.Mul(spread.normalize(b, x, "LayerNormalization"), scale), bias)
    return None


def _is_deviation(spread: _Spread, x: Tensor) -> bool:
    square = spread.square.made_by("Mul", "Pow")
    return square is not None and spread.measures(square.inputs[0]) and _uncentred(square.inputs[0], spread.axis) is x


def _absorb_affine(b: Builder, node: Node) -> Replacement:
    """A scale or shift along the normalized axis becomes the norm's own."""
    affine = Affine.of(node)
    if affine is None or affine.x.sole_consumer is not node or affine.x.pinned:
        return None
    transpose = affine.x.made_by("Transpose")
    normal = transpose.inputs[0] if transpose else affine.x
    norm, last = normal.made_by(*ops.NORMS), normal.rank - 1
    if norm is None or not normal.sole_consumer or norm.attr("axis") % normal.rank != last or len(norm.outputs) > 1:
        return None
    perm = transpose.attrs["perm"] if transpose else list(range(normal.rank))
    vectors = affine.per_channel(perm.index(last))
    if vectors is None or (norm.op == "RMSNormalization" and vectors[1].any()):
        return None
    (gain, shift), bias = vectors, norm.input(2)
    shift = shift + bias.array * gain if bias else shift
    return b.transpose(b.again(norm, norm.inputs[0], norm.inputs[1].array * gain, shift if shift.any() else None), perm)
