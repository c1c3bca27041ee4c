"""The kit's own cases, by the op of the IR that they exercise.

A kernel that confuses two things passes where they are equal. So axes differ in size, attributes differ by axis,
operands differ in scale, and no range is centred on zero, which would hide the zero point.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
from onnx.parser import parse_graph

from qcompiler.testing._case import Case, Input, case, weights

CUBE, OTHER, ROW = Input((2, 3, 8), -1.3, 2.7), Input((2, 3, 8), -2.3, 0.7), Input((8,), -2.3, 0.7)
ODD = Input((3, 7, 13), -1.3, 2.7)  # no axis fills a vector register, and one sample can hold every 8-bit code
POSITIVE, UNIT = replace(ODD, low=0.5, high=2), replace(ODD, low=-0.6, high=0.9)
FLAGS, COUNTS = Input((2, 3, 8), dtype=bool), Input((2, 3, 8), 1, 9, np.int32)
SQUARE, IMAGE, BATCH = (Input(shape, -1.3, 2.7) for shape in ((1, 4, 6, 6), (1, 4, 8, 10), (2, 3, 9, 12)))
_DEEP = 4099  # so many products of one sign overflow 24 bits
_ENOUGH_SAMPLES = 3

# Ops that need nothing but operands.
_PLAIN: dict[str, list[Input | list[int]]] = {
    "Abs Asinh Atan Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu "
    "LogSoftmax Mish Neg Relu Selu Shape Sigmoid Sign Sin Sinh Size Softmax Softplus Softsign Swish Tanh": [ODD],
    "Ceil Floor Round": [replace(ODD, low=-7, high=11)],
    "Log Reciprocal Sqrt": [POSITIVE],
    "Acos Asin Atanh Tan": [UNIT],
    "Add Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub Sum": [CUBE, ROW],
    "Div Pow": [POSITIVE, replace(POSITIVE, high=1.5)],
    "And Or Xor": [FLAGS, FLAGS],
    "BitwiseAnd BitwiseOr BitwiseXor Mod": [COUNTS, COUNTS],
    "Not NonZero": [FLAGS],
    "Flatten GlobalAveragePool GlobalMaxPool Squeeze": [IMAGE],
    "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare": [IMAGE, [2, 3]],
    "ReduceProd Unsqueeze": [POSITIVE, [1]],
}
OPERANDS = {op: operands for ops, operands in _PLAIN.items() for op in ops.split()}


def plain_case(op: str, *operands: Input | list[int]) -> Case:
    return case(op, *operands, opset=24 if op == "Swish" else 21)


@cache
def standard_cases() -> dict[str, list[Case]]:
    """An op's first case is its plainest."""
    plain = [plain_case(op, *operands) for op, operands in OPERANDS.items()]
    large = (*plain, *_activations(), *_arithmetic(), *_products(), *_convolutions(), *_pools(), *_movement())
    cases: dict[str, list[Case]] = {}
    for each in (*(Case(c.model, c.samples[:_ENOUGH_SAMPLES]) for c in large), *_selection(), *_control_flow()):
        cases.setdefault(each.model.graph.node[0].op_type, []).append(each)
    linear = [*cases.pop("Gemm"), *(each for each in cases["MatMul"] if each.model.graph.initializer)]
    cases["MatMul"] = [each for each in cases["MatMul"] if not each.model.graph.initializer]
    convert = [case("Reshape", ODD, [21, 13]), cases["Relu"][0], linear[0]]
    table = [each for op in ("Elu", "Gelu", "Mish", "Softsign") for each in cases[op]]  # those with no row reach it
    return cases | {"Linear": linear, "Convert": convert, "Table": table, "Rsqrt": [case("Pow", POSITIVE, -0.5)]}


def _activations() -> Iterator[Case]:
    for op in ("Gelu", "HardSigmoid", "HardSwish", "Relu", "Sigmoid", "Swish", "Tanh"):
        yield plain_case(op, replace(ODD, low=-11, high=8))  # far into their tails
    yield from (case("Clip", replace(ODD, low=-3, high=8), *ends) for ends in ((0.0, 6.0), (-0.5, 1.25)))
    yield from (case(op, ODD, alpha=0.3) for op in ("Elu", "LeakyRelu"))
    yield case("HardSigmoid", ODD, alpha=0.3, beta=0.4)
    yield case("Gelu", ODD, approximate="tanh")
    yield from (case(op, CUBE, axis=1) for op in ("LogSoftmax", "Softmax"))
    yield case("PRelu", CUBE, weights(8))
    yield case("PRelu", IMAGE, weights(4, 1, 1))


def _arithmetic() -> Iterator[Case]:
    for op in ("Add", "Mul", "Sub"):
        yield case(op, ODD, replace(ODD, low=-5.3, high=0.9))
        yield case(op, CUBE, weights(8))
        yield case(op, weights(*CUBE.shape), CUBE)
        yield case(op, replace(CUBE, shape=(1, 3, 1, 5)), replace(OTHER, shape=(2, 1, 4, 5)))
        yield case(op, IMAGE, replace(OTHER, shape=(4, 1, 1)))
        yield case(op, IMAGE, 0.7)
    yield from (case(op, CUBE, OTHER) for op in ("Max", "Min"))
    yield from (case(op, BATCH, [1], keepdims=0) for op in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"))
    yield from (case("Cast", Input((8,), -9, 9, kind), to=onnx.TensorProto.FLOAT) for kind in (np.int32, np.int8, bool))
    yield case("BitCast", CUBE, opset=26, to=onnx.TensorProto.INT32)
    yield case("LRN", IMAGE, size=3)
    yield case("LRN", IMAGE, size=3, alpha=0.6, beta=0.4, bias=1.5)
    yield case("CumSum", CUBE, 2)
    yield case("CumSum", CUBE, 1, exclusive=1, reverse=1)
    yield case("LayerNormalization", CUBE, weights(8), weights(8)[::-1])
    yield case("LpNormalization", CUBE)
    yield case("Div", CUBE, replace(ROW, low=0.5, high=2))
    yield case("Pow", POSITIVE, 1.5)
    yield case("Where", FLAGS, CUBE, OTHER)


def _products() -> Iterator[Case]:
    yield case("Gemm", replace(CUBE, shape=(3, 16)), weights(8, 16), weights(8), transB=1)
    yield case("Gemm", replace(CUBE, shape=(5, 37)), weights(37, 37), 4 * weights(37), transB=1)
    yield case("Gemm", Input((2, _DEEP), 0, 2), np.sqrt(abs(weights(3, _DEEP))), weights(3), transB=1)
    yield case("MatMul", CUBE, weights(8, 5))
    yield case("MatMul", CUBE, replace(OTHER, shape=(2, 8, 5)))
    yield case("MatMul", replace(CUBE, shape=(2, 3, 7, 7)), replace(OTHER, shape=(3, 7, 7)))


def _convolutions() -> Iterator[Case]:
    yield case("Conv", SQUARE, weights(6, 4, 3, 3), weights(6), pads=[1, 1, 1, 1])
    yield case("Conv", SQUARE, weights(6, 4, 2, 2), strides=[2, 2])
    yield case("Conv", SQUARE, weights(4, 1, 3, 3), weights(4), group=4)
    yield case("Conv", SQUARE, weights(6, 2, 2, 2), weights(6), group=2, dilations=[2, 2])
    # A row may object to any one of these, so each also comes alone.
    yield case("Conv", IMAGE, weights(8, 4, 3, 3), weights(8), strides=[2, 2], pads=[0, 0, 1, 1])
    yield case("Conv", IMAGE, weights(5, 4, 3, 3), weights(5), pads=[2, 0, 1, 3])
    yield case("Conv", IMAGE, weights(4, 4, 2, 3), weights(4), strides=[1, 2])
    yield case("Conv", IMAGE, weights(5, 4, 3, 3), weights(5), dilations=[2, 1])
    yield case("Conv", BATCH, weights(5, 3, 5, 4), weights(5), strides=[3, 2], dilations=[1, 2], pads=[1, 2, 3, 0])
    yield case("Conv", IMAGE, weights(4, 1, 3, 2), weights(4), group=4, strides=[2, 1], pads=[0, 1, 2, 0])
    yield case("Conv", BATCH, weights(6, 1, 2, 3), weights(6), group=3, dilations=[3, 2], pads=[1, 2, 2, 2])
    yield case("Conv", replace(IMAGE, shape=(1, 67, 3, 5)), weights(131, 67, 1, 1), 4 * weights(131))
    yield case("Conv", replace(IMAGE, shape=(1, 1, 35, 67)), weights(2, 1, 3, 3), pads=[1, 1, 1, 1])
    yield case("Conv", Input((1, _DEEP // 9, 4, 5), 0, 2), np.sqrt(abs(weights(3, _DEEP // 9, 3, 3))))
    yield case("Conv", CUBE, weights(4, 3, 3), weights(4), strides=[2], pads=[2, 1])
    yield case("Conv", replace(CUBE, shape=(1, 2, 4, 5, 6)), weights(3, 2, 1, 2, 3), weights(3), strides=[1, 3, 2])
    yield case("ConvTranspose", SQUARE, weights(4, 3, 2, 2), weights(3), strides=[2, 2])
    yield case("ConvTranspose", IMAGE, weights(4, 4, 3, 4), weights(4), strides=[2, 3])
    yield case("ConvTranspose", BATCH, weights(3, 2, 4, 3), strides=[3, 2], pads=[1, 0, 2, 1], output_padding=[0, 1])


def _pools() -> Iterator[Case]:
    below_zero = replace(IMAGE, low=-3, high=-0.5)  # where padding with zeros would win a maximum
    for op in ("AveragePool", "MaxPool"):
        yield case(op, SQUARE, kernel_shape=[2, 2], strides=[2, 2])
        yield case(op, below_zero, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        yield case(op, BATCH, kernel_shape=[2, 3], strides=[3, 2])
        yield case(op, below_zero, kernel_shape=[3, 4], pads=[2, 0, 1, 3])
        yield case(op, IMAGE, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    yield case("AveragePool", IMAGE, kernel_shape=[3, 2], pads=[1, 0, 1, 1], count_include_pad=1)
    yield case("MaxPool", IMAGE, kernel_shape=[2, 2], dilations=[3, 2])
    for scales in ([1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 1.5, 3.0]):
        yield case("Resize", IMAGE, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        yield case("Resize", IMAGE, None, scales, mode="linear")
    sized = (BATCH, None, None, [2, 3, 5, 17])
    yield case("Resize", *sized, mode="linear", coordinate_transformation_mode="align_corners")


def _movement() -> Iterator[Case]:
    yield case("Concat", CUBE, OTHER, axis=1)
    yield case("Concat", CUBE, replace(OTHER, shape=(1, 3, 8)), axis=0)
    yield case("Concat", *(replace(IMAGE, shape=(2, 3, 4, width), high=width) for width in (5, 1, 2)), axis=-1)
    yield case("Concat", IMAGE, weights(1, 4, 3, 10), axis=2)
    yield case("DepthToSpace", IMAGE, blocksize=2)
    yield from (case("DepthToSpace", replace(IMAGE, shape=(2, 18, 3, 4)), blocksize=3, mode=m) for m in ("DCR", "CRD"))
    yield case("SpaceToDepth", IMAGE, blocksize=2)
    yield case("SpaceToDepth", BATCH, blocksize=3)
    yield case("Expand", replace(CUBE, shape=(2, 1, 8)), [2, 3, 8])
    yield case("Pad", CUBE, [0, 1, 2, 0, 1, 0])
    yield case("Pad", CUBE, [0, 1, 2, 0, 1, 0], 0.5)
    yield from (case("Pad", CUBE, [0, 1, 2, 0, 2, 3], mode=mode) for mode in ("edge", "reflect"))
    yield case("Pad", IMAGE, [0, 0, 1, 2, 0, 0, 3, 4])
    yield case("Reshape", CUBE, [6, 8])
    yield case("Reshape", IMAGE, [5, 2, 32])
    yield case("Slice", CUBE, [1], [7], [2])
    yield case("Slice", CUBE, [1], [7], [2], [2])
    yield case("Slice", CUBE, [-1], [-9], [2], [-1])
    yield case("Slice", BATCH, [1, 2, 3], [3, 9, 11], [1, 2, 3], [1, 2, 3])
    yield case("Split", CUBE, [4, 4], outputs=2, axis=2)
    yield case("Split", CUBE, [3, 5], outputs=2, axis=2)
    yield case("Split", BATCH, [1, 1, 1], outputs=3, axis=1)
    yield case("Tile", CUBE, [1, 2, 3])
    yield case("Transpose", CUBE, perm=[2, 0, 1])
    yield case("Transpose", replace(CUBE, shape=(5, 7)), perm=[1, 0])
    yield from (case("Transpose", BATCH, perm=perm) for perm in ([0, 2, 3, 1], [0, 3, 1, 2], [2, 0, 3, 1]))


def _selection() -> Iterator[Case]:
    yield from (case(op, CUBE, axis=2, keepdims=0) for op in ("ArgMax", "ArgMin"))
    yield from (case(op, CUBE, axis=1) for op in ("ArgMax", "ArgMin"))
    yield case("Gather", CUBE, [5, 0, 2], axis=2)
    yield case("Gather", CUBE, [[2, 0], [1, 2]], axis=1)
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
