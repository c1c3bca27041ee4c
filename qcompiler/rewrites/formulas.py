"""Reading arithmetic as formulas, so that a pattern is matched by its meaning and not by its spelling."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.polynomial import Polynomial

from qcompiler.ir import Node, Tensor
from qcompiler.rewrites.affine import Affine

_DEEPEST = 6
_TOLERANCE = 2e-6  # a few roundings of a float32, or a constant written with six digits


def close(values: float | Sequence[float], wanted: float | Sequence[float]) -> bool:
    return np.shape(values) == np.shape(wanted) and bool(np.allclose(values, wanted, rtol=_TOLERANCE, atol=0))


def scalar_step(node: Node | None) -> Affine | None:
    """The node as `x * gain + shift`, if those are single numbers."""
    step = Affine.of(node)
    return step if step and step.gain.size == step.shift.size == 1 and not step.x.pinned else None


def linear_forms(tensor: Tensor) -> Iterator[tuple[Tensor, float, float]]:
    """Each `(x, gain, shift)` for which the tensor is `x * gain + shift`, nearest first."""
    gain, shift = 1.0, 0.0
    for _ in range(_DEEPEST):
        yield tensor, gain, shift
        if (step := scalar_step(tensor.producer)) is None:
            return
        tensor, gain, shift = step.x, gain * step.gain.item(), shift + gain * step.shift.item()


def linear_form(tensor: Tensor) -> tuple[Tensor, float, float]:
    """The farthest of `linear_forms`."""
    return list(linear_forms(tensor))[-1]


def coefficients(tensor: Tensor, x: Tensor) -> list[float]:
    """The tensor as a polynomial in `x`, lowest power first; empty if it is not one."""
    polynomial = _polynomial(tensor, x, _DEEPEST)
    return [] if polynomial is None or tensor.shape != x.shape else list(polynomial.coef)


def _polynomial(tensor: Tensor, x: Tensor, depth: int) -> Polynomial | None:
    if tensor is x:
        return Polynomial([0, 1])
    if tensor.scalar is not None:
        return Polynomial([tensor.scalar])
    node = tensor.made_by("Add", "Sub", "Mul", "Div", "Pow")
    if node is None or depth == 0 or tensor.pinned:
        return None
    left, right = (_polynomial(operand, x, depth - 1) for operand in node.inputs)
    number = node.inputs[1].scalar
    if left is None or right is None:
        return None
    if node.op == "Div":
        return left / number if number else None
    if node.op == "Pow":
        return left ** int(number) if number in (2, 3) else None
    return left * right if node.op == "Mul" else left + right if node.op == "Add" else left - right


def both_orders(node: Node | None) -> list[tuple[Tensor, Tensor]]:
    """The two operands of a commutative node, each way round."""
    return [(node.inputs[0], node.inputs[1]), (node.inputs[1], node.inputs[0])] if node else []
