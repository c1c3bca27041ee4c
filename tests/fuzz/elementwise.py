"""Recipes for ops that work element by element."""

import numpy as np

from qcompiler.ir import ops
from tests.fuzz.recipes import recipe

INTEGERS = (np.int64, np.int64, np.int32, np.int32, np.uint8, np.int8)


def any_type(s):
    return s.one(*INTEGERS, np.bool_) if s.chance(0.15) else np.float32


@recipe("Relu", "Relu", "Sigmoid", "Tanh", "HardSwish", "Neg", "Abs", "Identity", "Gelu", "Exp", weight=10)
@recipe("Erf", "Softplus", "Softsign", "Mish", "Selu", "Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Asinh", weight=3)
@recipe("Floor", "Ceil", "Round", "Sign", "Reciprocal", "IsNaN", "IsInf", "Dropout", "Shrink", weight=2)
def unary(s, op):
    s.add(op, s.pick())


@recipe("LeakyRelu", "Elu", "Celu", "HardSigmoid", "ThresholdedRelu", "Swish", weight=3)
def with_alpha(s, op):
    s.add(op, s.pick(), alpha=s.one(0.01, 0.2, 1.0, 2.5, -0.5))


@recipe("Sqrt", "Log", "Acosh", "Pow", weight=2)
def of_positives(s, op):
    x = s.add("Add", s.add("Abs", s.pick()), s.one(1e-3, 1.0, 2.0))
    s.add(op, x, *[s.one(2.0, 3.0, 0.5, -0.5, -1.0, 1.3, 2, s.broadcast(x))] * (op == "Pow"))


@recipe("Asin", "Acos", "Atanh", weight=0.5)
def of_units(s, op):
    s.add(op, s.add("Clip", s.pick(), -0.95, 0.95))


@recipe("Clip", weight=3)
def clip(s, op):
    low, high = s.one((0, 6), (-1, 1), (0, None), (None, 0.5), (2, 3), (-5, -1), (1, -1))
    s.add(op, s.pick(), *(None if bound is None else s.either(bound, np.float32) for bound in (low, high)))


@recipe("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", weight=14)
@recipe(*sorted(ops.COMPARISONS), weight=2)
def binary(s, op):
    x = s.pick()
    s.add(op, *[x, s.broadcast(x)][:: s.one(1, 1, -1)])


@recipe("PRelu")
def prelu(s, op):
    x = s.pick()
    s.add(op, x, s.broadcast(x))


@recipe("Sum", "Mean", "Max", "Min")
def variadic(s, op):
    x = s.pick()
    s.add(op, x, *(s.broadcast(x) for _ in range(s.number(0, 2))))


@recipe("Mul", weight=2)
def gated(s, op):
    x = s.pick()
    s.add(op, x, s.add(s.one("Sigmoid", "HardSigmoid", "Tanh"), x))


@recipe("Add", "Sub", "Mul", "Max", "Min", "Less", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor", weight=2)
def of_integers(s, op):
    x = s.pick(dtype=s.one(*INTEGERS))
    s.add(op, x, s.broadcast(x))


@recipe("Abs", "Neg", "Sign", "BitwiseNot", "Relu", weight=0.5)
def of_one_integer(s, op):
    s.add(op, s.pick(dtype=s.one(*INTEGERS)))


@recipe("Div", "Mod", "Pow", "BitShift")
def by_a_number(s, op):
    x = s.pick(dtype=s.one(*INTEGERS, np.float32))
    attrs = {"Mod": {"fmod": s.one(0, 1)}, "BitShift": {"direction": s.one("LEFT", "RIGHT")}}.get(op, {})
    s.add(op, x, s.either(np.array(s.one(1, 2, 3, 7, -2)).astype(x.array.dtype)), **attrs)


@recipe("And", "Or", "Xor", "Not")
def logical(s, op):
    x = s.pick(dtype=np.bool_)
    s.add(op, x, *[s.broadcast(x)] * (op != "Not"))


@recipe("Where", weight=3)
def where(s, op):
    x = s.pick(dtype=any_type(s))
    s.add(op, s.broadcast(x, np.bool_), *[x, s.broadcast(x)][:: s.one(1, -1)])


@recipe("Cast", weight=2)
def cast(s, op):
    x = s.pick(dtype=s.one(*INTEGERS, np.bool_, np.float32, np.float32))
    s.add(op, x, to=s.one(6, 7, 9) if x.array.dtype == np.float32 else s.one(1, 1, 1, 2, 6, 7, 9))
