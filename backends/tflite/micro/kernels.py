"""TFLite Micro's kernels, with CMSIS-NN's limits on them, and LiteRT's op table narrowed to those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.backend import Builder, Node, OpRule, Precision, Replacement, ops
from qcompiler.backends.tflite.narrowing import narrowed
from qcompiler.backends.tflite.ops import RULES
from qcompiler.backends.tflite.program import Operator

# The operators by the types of data that they take.
_TYPES = {
    "float32": "CEIL COS CUMSUM EXP FLOOR FLOOR_DIV FLOOR_MOD LOG NEG ROUND SIN SQRT SQUARE",
    "float32 int8": (
        "ARG_MAX ARG_MIN DEPTH_TO_SPACE ELU GATHER GATHER_ND HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD "
        "REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SPACE_TO_DEPTH"
    ),
    "float32 int8 int16": (
        "ABS AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D "
        "MEAN PRELU RELU RELU6 RESIZE_NEAREST_NEIGHBOR RSQRT SELECT_V2 SOFTMAX SQUARED_DIFFERENCE SUM TANH TRANSPOSE "
        "TRANSPOSE_CONV"
    ),
    "float32 int8 int32": "DIV",
    "float32 int8 int16 int32": "ADD MUL PAD PADV2 SPLIT SPLIT_V SUB",
    "float32 int8 int16 int32 bool": "CAST SLICE STRIDED_SLICE",
    "float32 int8 int16 int32 int64": "MAXIMUM MINIMUM PACK",
    "float32 int8 int32 int64": "GREATER GREATER_EQUAL LESS LESS_EQUAL",
    "float32 int8 int32 int64 bool": "EQUAL NOT_EQUAL",
    "float32 int8 int16 int32 int64 bool": "CONCATENATION",
    "float32 int8 uint8 int16": "QUANTIZE",
    "int8 uint8 int16": "DEQUANTIZE",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR",
    "float32 int8 uint8 int16 int32 int64 bool": "BROADCAST_TO IF RESHAPE REVERSE_V2 SHAPE WHILE",
}
_DATA_INPUT = {"SELECT_V2": 1, "SPLIT": 1, "TRANSPOSE_CONV": 2}
_RANKS = dict.fromkeys(("BROADCAST_TO", "DIV", "PAD", "PADV2", "SLICE"), 5)
_RANKS |= dict.fromkeys(("BATCH_MATMUL", "MAXIMUM", "MINIMUM", "STRIDED_SLICE", "TRANSPOSE"), 4)
_MOST_AXES, _MOST_JOINED = 6, 10

# The same limits by ONNX op, where a row can state them.
_NO_ROW = (
    "ArgMax ArgMin BitCast BitwiseXor Gelu Loop Mod NonMaxSuppression NonZero "
    "Pow Range ReduceMin ReduceProd ScatterND Sign Tile TopK"
)
_NO_INTEGERS = "Exp Log"
_NO_INT16 = "Ceil Cos Floor Gather HardSwish Reciprocal ReduceMax ReduceMin Round Sin Sqrt"
_CLAMPING = "Clip Log Max Min Rsqrt Sigmoid Tanh"  # these may take a MAXIMUM or a MINIMUM
_REDUCING = "ReduceMax ReduceMean ReduceSum"  # older kernels reduce two axes, and four have no more than two runs
_ROW_RANKS = {"Expand": 5} | dict.fromkeys(f"MatMul Slice Transpose {_CLAMPING} {_REDUCING}".split(), 4)


@dataclass(frozen=True)
class Kernel:
    types: frozenset[str]
    max_rank: int


KERNELS = {
    code: Kernel(frozenset(names.split()), _RANKS.get(code, _MOST_AXES))
    for names, codes in _TYPES.items()
    for code in codes.split()
}


def objection(operator: Operator) -> str | None:
    """Why Micro cannot run this operator."""
    code, data = operator.code, operator.inputs[_DATA_INPUT.get(operator.code, 0)]
    if code not in KERNELS:
        return f"TFLite Micro has no {code}"
    assert data is not None
    stored, result = data.dtype.name, operator.outputs[0].dtype.name
    if stored not in KERNELS[code].types:
        return f"TFLite Micro has no {stored} {code}"
    if code in ("ARG_MAX", "ARG_MIN", "CAST", "SHAPE") and result in ("bool", "int64", "uint8"):
        return f"TFLite Micro's {code} cannot give {result}"
    if code.startswith("GATHER") and operator.inputs[1] and operator.inputs[1].dtype != np.int32:
        return f"TFLite Micro's {code} takes only int32 indices"
    if code == "RESIZE_NEAREST_NEIGHBOR" and operator.options.get("HalfPixelCenters"):
        return f"an older TFLite Micro's {code} ignores half-pixel centres"
    if code == "CONCATENATION" and len(operator.inputs) > _MOST_JOINED:
        return f"TFLite Micro joins at most {_MOST_JOINED} tensors"
    rank = max(len(slot.shape) for slot in (data, *operator.outputs))
    too_high = code != "RESHAPE" and rank > KERNELS[code].max_rank
    return f"TFLite Micro's {code} takes at most {KERNELS[code].max_rank} axes" if too_high else None


def micro_row(op: str) -> OpRule:
    rule, lacking = RULES[op], {Precision.DYNAMIC}
    lacking |= {Precision.INT8, Precision.INT16} if op in _NO_INTEGERS.split() else set()
    lacking |= {Precision.INT16} if op in _NO_INT16.split() else set()
    return replace(
        narrowed(rule, objection),
        precisions=rule.precisions - lacking,
        max_rank=_ROW_RANKS.get(op, rule.max_rank),
        cost={},  # LiteRT's are those of leaving its delegate
    )


def _wrong_on_cmsis(node: Node) -> str | None:
    """In int16, and in silence."""
    if node.op == "Conv" and node.attr("group") > 1 and not ops.is_depthwise(node):
        return "CMSIS-NN ignores the groups of an int16 Conv"
    if node.op == "Softmax" and node.output.dims[-1] == 1:
        return "CMSIS-NN's int16 Softmax of one element wraps around to -1"
    return None


def _for_the_cpu(rule: OpRule) -> OpRule:
    def objects(node: Node) -> str | None:
        wrong = _wrong_on_cmsis(node) if node.precision is Precision.INT16 else None
        return wrong or (rule.objects_quantized and rule.objects_quantized(node))

    return replace(rule, objects_quantized=objects)


MICRO_RULES: Mapping[str, OpRule] = {op: _for_the_cpu(micro_row(op)) for op in RULES if op not in _NO_ROW.split()}


def join_in_groups(b: Builder, node: Node) -> Replacement:
    """A Concat of more tensors than Micro's kernel takes."""
    return b.concat_in_groups(node.inputs, node.attr("axis"), _MOST_JOINED) if len(node.inputs) > _MOST_JOINED else None
