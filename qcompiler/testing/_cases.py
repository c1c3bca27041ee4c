"""The kit's own cases, by the op of the IR that they exercise."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import onnx
from onnx.parser import parse_graph

from qcompiler.testing._case import Case, Input, case, weights

IMAGE, CUBE, ROW = Input((1, 4, 6, 6)), Input((2, 3, 8)), Input((8,))
POSITIVE, UNIT = Input((2, 3, 8), 0.5, 2), Input((2, 3, 8), -0.9, 0.9)
FLAGS, COUNTS = Input((2, 3, 8), dtype=bool), Input((2, 3, 8), 1, 9, np.int32)

# Ops that need nothing but operands.
_PLAIN: dict[str, list[Input | list[int]]] = {
    "Abs Asinh Atan Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu "
    "LogSoftmax Mish Neg Relu Selu Shape Sigmoid Sign Sin Sinh Size Softmax Softplus Softsign Tanh": [CUBE],
    "Ceil Floor Round": [Input((2, 3, 8), -9, 9)],
    "Log Reciprocal Sqrt": [POSITIVE],
    "Acos Asin Atanh Tan": [UNIT],
    "Add Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub Sum": [CUBE, ROW],
    "Div Pow": [POSITIVE, POSITIVE],
    "And Or Xor": [FLAGS, FLAGS],
    "BitwiseAnd BitwiseOr BitwiseXor Mod": [COUNTS, COUNTS],
    "Not NonZero": [FLAGS],
    "Flatten GlobalAveragePool GlobalMaxPool Squeeze": [IMAGE],
    "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare": [IMAGE, [2, 3]],
    "ReduceProd Unsqueeze": [POSITIVE, [1]],
}


@cache
def standard_cases() -> dict[str, list[Case]]:
    plain = [case(op, *operands) for ops, operands in _PLAIN.items() for op in ops.split()]
    cases: dict[str, list[Case]] = {}
    for each in (*plain, *_arithmetic(), *_windows(), *_movement(), *_selection(), *_control_flow()):
        cases.setdefault(each.model.graph.node[0].op_type, []).append(each)
    linear = [case("Gemm", Input((3, 16)), weights(8, 16), weights(8), transB=1), case("MatMul", CUBE, weights(8, 5))]
    return cases | {"Linear": linear, "Convert": cases["Relu"] + linear[:1], "Rsqrt": [case("Pow", POSITIVE, -0.5)]}


def _arithmetic() -> Iterator[Case]:
    yield from (case(op, CUBE, CUBE) for op in ("Add", "Mul", "Sub"))
    yield from (case(op, CUBE, weights(8)) for op in ("Add", "Mul", "PRelu", "Sub"))
    yield from (case("Clip", CUBE, low, high) for low, high in ((0.0, 6.0), (-0.5, 1.25)))
    yield from (case("Cast", Input((8,), -9, 9, kind), to=onnx.TensorProto.FLOAT) for kind in (np.int32, np.int8, bool))
    yield case("BitCast", CUBE, opset=26, to=onnx.TensorProto.INT32)
    yield case("LRN", IMAGE, size=3)
    yield case("CumSum", CUBE, 2)
    yield case("LayerNormalization", CUBE, weights(8), weights(8))
    yield case("LpNormalization", CUBE)
    yield case("MatMul", CUBE, Input((2, 8, 5)))
    yield case("Pow", POSITIVE, 1.5)
    yield case("Where", FLAGS, CUBE, CUBE)


def _windows() -> Iterator[Case]:
    yield case("Conv", IMAGE, weights(6, 4, 3, 3), weights(6), pads=[1, 1, 1, 1])
    yield case("Conv", IMAGE, weights(6, 4, 2, 2), strides=[2, 2])
    yield case("Conv", IMAGE, weights(4, 1, 3, 3), weights(4), group=4)
    yield case("Conv", IMAGE, weights(6, 2, 2, 2), weights(6), group=2, dilations=[2, 2])
    yield case("ConvTranspose", IMAGE, weights(4, 3, 2, 2), weights(3), strides=[2, 2])
    for op in ("AveragePool", "MaxPool"):
        yield case(op, IMAGE, kernel_shape=[2, 2], strides=[2, 2])
        yield case(op, IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    twice = (IMAGE, None, [1.0, 1.0, 2.0, 2.0])
    yield case("Resize", *twice, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    yield case("Resize", *twice, mode="linear")
    yield case("DepthToSpace", IMAGE, blocksize=2)
    yield case("SpaceToDepth", IMAGE, blocksize=2)


def _movement() -> Iterator[Case]:
    yield case("Concat", CUBE, CUBE, axis=1)
    yield case("Expand", Input((2, 1, 8)), [2, 3, 8])
    yield case("Pad", CUBE, [0, 1, 2, 0, 1, 0])
    yield case("Pad", CUBE, [0, 1, 2, 0, 1, 0], 0.5)
    yield case("Pad", CUBE, [0, 1, 2, 0, 1, 0], mode="reflect")
    yield case("Reshape", CUBE, [6, 8])
    yield case("Slice", CUBE, [1], [7], [2])
    yield case("Slice", CUBE, [1], [7], [2], [2])
    yield case("Slice", CUBE, [-1], [-9], [2], [-1])
    yield case("Split", CUBE, [4, 4], outputs=2, axis=2)
    yield case("Split", CUBE, [3, 5], outputs=2, axis=2)
    yield case("Tile", CUBE, [1, 2, 2])
    yield case("Transpose", CUBE, perm=[2, 0, 1])


def _selection() -> Iterator[Case]:
    yield from (case(op, CUBE, axis=2, keepdims=0) for op in ("ArgMax", "ArgMin"))
    yield case("Gather", CUBE, [5, 0, 2], axis=2)
    yield case("GatherElements", CUBE, Input((2, 3, 4), 0, 8, np.int64), axis=2)
    yield case("GatherND", CUBE, [[1, 2], [0, 1]])
    yield case("NonMaxSuppression", Input((1, 8, 4), 0, 1), Input((1, 1, 8), 0, 1), [4], [0.3], [0.1])
    yield case("Range", Input((), 0, 4, np.int32), np.int32(9), np.int32(2))
    yield case("ConstantOfShape", Input((2,), 1, 4, np.int64))
    yield case("ScatterND", CUBE, Input((1, 2), 0, 2, np.int64), Input((1, 8)))
    yield case("TopK", CUBE, [3], outputs=2)


def _control_flow() -> Iterator[Case]:
    then, otherwise = (parse_graph(f"g () => (float[8] {op}) {{ {op} = {op}(x1) }}") for op in ("Relu", "Tanh"))
    branches = case("If", Input((), dtype=bool), ROW, then_branch=then, else_branch=otherwise)
    del branches.model.graph.node[0].input[1]  # only the branches read it
    yield branches
    step = "g (int64 i, bool go, float[8] v) => (bool more, float[8] w) { more = Identity(go) w = Tanh(v) }"
    yield case("Loop", Input((), 1, 4, np.int64), True, ROW, body=parse_graph(step))
