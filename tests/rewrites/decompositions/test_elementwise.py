import numpy as np
import pytest

from tests.operators import bools, case, ints, reals

WIDE = np.array([0, 1e-6, -1e-6, 0.05, -0.5, 1, -1, 2.5, -3.9, 30, -30, 80, -80], np.float32)
UNIT = np.array([-1, -0.999, -0.3, 0, 1e-5, 0.7, 1], np.float32)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, 1], np.float32)
HUGE = np.array([2**63 - 1, -(2**63) + 1, 2**40 + 1, -(2**53) - 7, 7, -7, 0, 123456789012345678])
DIVISORS = np.array([1, 3, -2, 2**31, -2, 2, 5, -987654321])

FUNCTIONS = [
    *(case(op, WIDE) for op in ("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Erf", "Exp", "LogSoftmax")),
    *(case(op, WIDE) for op in ("Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Asinh", "Softplus", "Softsign", "Mish")),
    *(case(op, WIDE) for op in ("Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Gelu", "ThresholdedRelu")),
    case("Swish", WIDE, opset=29),
    case("Atanh", UNIT[1:-1]),
    *(case(op, UNIT) for op in ("Asin", "Acos")),
    *(case(op, reals(5, low=1, high=50)) for op in ("Acosh", "Sqrt", "Log", "Reciprocal")),
    case("Expm1", WIDE, opset=29),
    case("Log1p", UNIT[1:], opset=29),
    case("Elu", WIDE, alpha=2.0),
    case("Celu", WIDE, alpha=0.5),
    case("Shrink", WIDE, bias=1.5, lambd=1.5),
    case("IsNaN", SPECIAL),
    case("IsInf", SPECIAL),
    case("IsInf", SPECIAL, detect_positive=0),
    case("PRelu", reals(2, 3, 4), reals(3, 1)),
    case("PRelu", reals(2, 3), [0.25]),
    case("Clip", reals(9), np.array(-1, np.float32), np.array(1, np.float32)),
    case("Clip", ints(9), -2, 3),
    case("Relu", ints(9, dtype=np.int8)),
]
ARITHMETIC = [
    *(case(op, reals(2, 3), reals(3), reals(2, 1)) for op in ("Sum", "Mean", "Max", "Min")),
    *(case("Pow", reals(2, 3, low=0.1), power) for power in (-2.0, -1.0, -0.5, 0.5, 3.0, 1.7, 3)),
    case("Pow", reals(4), ints(4, low=-3, high=3)),
    case("Pow", ints(9, low=-5), ints(9, low=0, high=12)),
    case("Pow", ints(9, dtype=np.int32), np.int32(2)),
    case("Div", reals(4), 3.0),
    case("Div", 1.0, reals(4)),
    case("Div", HUGE, DIVISORS),
    case("Div", ints(9, dtype=np.int32), np.int32(-2)),
    case("Div", ints(9, low=0, high=255, dtype=np.uint8), np.uint8(7)),
    case("Mod", HUGE, DIVISORS),
    case("Mod", ints(9, dtype=np.int32), np.int32(-4), fmod=1),
    case("Mod", reals(9), reals(9), fmod=1),
    case("Mod", reals(9), reals(9), opset=28),
    *(case(op, ints(9, high=127, dtype=np.int8), ints(9, high=127, dtype=np.int8)) for op in ("Add", "Sub", "Mul")),
    *(case(op, HUGE) for op in ("Abs", "Neg", "Sign", "BitwiseNot")),
    case("BitwiseNot", ints(5, low=0, high=255, dtype=np.uint8)),
    *(
        case(op, *(ints(20, low=np.iinfo(kind).min, high=np.iinfo(kind).max, dtype=kind) for _ in "xy"))
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
        for kind in (np.uint8, np.int32, np.int64)
    ),
    *(
        case(
            "BitShift", ints(20, low=-100, high=100, dtype=kind), ints(20, high=70, dtype=kind), direction=way, opset=28
        )
        for way in ("LEFT", "RIGHT")
        for kind in (np.int8, np.uint8, np.int32, np.int64)
    ),
]
LOGIC = [
    *(case(op, ints(3, 4), ints(4)) for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
    *(case(op, bools(3, 4), bools(3, 1)) for op in ("And", "Or", "Xor", "Equal")),
    case("Less", ints(9, dtype=np.uint8), ints(9, dtype=np.uint8)),
    case("Not", bools(5)),
    case("Where", bools(3, 1), reals(3, 4), 0.5),
    case("Where", bools(6), bools(6), bools(6), opset=28),
    *(case("Cast", reals(9, low=0, high=100), to=kind) for kind in (2, 3, 4, 5, 6, 7, 9, 12)),
]
HIGH_RANKS = [
    case("Mul", reals(2, 3, 2, 2, 3), reals(3, 1, 1, 3)),
    case("Add", reals(2, 1, 2, 1, 2, 1, 2), reals(1, 3, 1, 3, 1, 3, 1)),
    case("Where", bools(2, 1, 2, 1, 2), reals(2, 2, 2, 2, 2), 0.0),
    case("Clip", reals(2, 1, 2, 1, 2, 2), -1.0, 2.0),
    case("Softmax", reals(2, 1, 2, 3, 2, 1, 2), axis=3),
]


@pytest.mark.parametrize("node", FUNCTIONS + ARITHMETIC + LOGIC + HIGH_RANKS)
def test_tflite_computes_it(node):
    node.check()


@pytest.mark.parametrize("node", HIGH_RANKS)
def test_axes_of_any_size_merge(node):
    node.check(dynamic=True)
