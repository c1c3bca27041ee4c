"""What each vendor's NPU takes, from its published list of operators. A vendor's compiler has the last word."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qcompiler.backend import Options, UsageError
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.versions import operand

MOST_AXES = 4
USUAL_CHIP = "SM8650"

# Of the operators that the op table writes.
_ON_ALL = (
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC MAXIMUM MAX_POOL_2D MEAN "
    "MINIMUM MUL PAD PRELU QUANTIZE REDUCE_MAX RELU RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE "
    "SOFTMAX SPLIT STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV"
)
_ON_PHONES = f"{_ON_ALL} ABS BATCH_MATMUL CAST DEQUANTIZE DIV GELU GREATER HARD_SWISH LEAKY_RELU LESS PADV2"
_ON_QUALCOMM = (
    f"{_ON_PHONES} ARG_MAX ARG_MIN CUMSUM DEPTH_TO_SPACE ELU EQUAL EXP FLOOR_MOD GATHER GREATER_EQUAL LESS_EQUAL LOG "
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR NEG NOT_EQUAL RELU6 SELECT_V2 SPACE_TO_DEPTH TOPK_V2"
)
_NO_BOOL = ("NOT_EQUAL", "SLICE", "STRIDED_SLICE")
_MOST_RESHAPED_AXES = 5


@dataclass(frozen=True)
class Vendor:
    npu: str
    chips: str  # a pattern for --chip
    codes: frozenset[str]
    limit: Callable[[Operator], str | None]  # the form of an operator on its list that it does not take

    def objection(self, operator: Operator) -> str | None:
        lacking = self.limit(operator) if operator.code in self.codes else operator.code
        return lacking and f"{self.npu} has no {lacking}"


def _computed(operator: Operator) -> list[Slot]:
    return [slot for slot in (*operator.inputs, *operator.outputs) if slot and slot.data is None]


def _is_grouped(operator: Operator) -> bool:
    return operator.code == "CONV_2D" and operand(operator).shape[-1] > operand(operator, 1).shape[-1]


def _qualcomm_limit(operator: Operator) -> str | None:
    """Its list has none of these limits; its compiler does."""
    code, x, y, slots = operator.code, operand(operator), operator.outputs[0], _computed(operator)
    if any(len(slot.shape) > _MOST_RESHAPED_AXES for slot in slots):
        return f"{code} on more than {_MOST_RESHAPED_AXES} axes"
    if code == "CAST":
        taken = y.quant is None or (x.dtype == np.bool_ and y.dtype.itemsize == 1)
        return None if taken else f"CAST from {x.dtype.name} to codes"
    if x.dtype == np.bool_ and code in _NO_BOOL:
        return f"bool {code}"
    return _plain_type(operator, ("int8", "int16", "int64", "uint8"))


def _plain_type(operator: Operator, lacking: tuple[str, ...]) -> str | None:
    """Of the tensors that hold integers as such, rather than codes."""
    names = (slot.dtype.name for slot in _computed(operator) if slot.quant is None)
    return next((f"{operator.code} of plain {name}" for name in names if name in lacking), None)


def _mediatek_limit(operator: Operator) -> str | None:
    if _is_grouped(operator):  # its plugin makes a dense convolution of each CONV_2D
        return f"grouped {operator.code}"
    return _plain_type(operator, ("int8", "int16", "int64"))


def _edge_tpu_limit(operator: Operator) -> str | None:
    code, options, slots = operator.code, operator.options, _computed(operator)
    if wide := next((slot for slot in slots if slot.quant is None or slot.dtype.itemsize > 1), None):
        return f"{wide.dtype.name} {code}"
    if any(math.prod(slot.shape[:-3]) > 1 for slot in slots):
        return f"{code} on more than three axes"
    if options.get("DilationHFactor") != options.get("DilationWFactor"):
        return f"{code} with unequal dilations"
    if _is_grouped(operator):
        return f"grouped {code}"
    if code == "STRIDED_SLICE" and not np.all(operand(operator, 3).data == 1):
        return f"{code} with strides"
    if code == "FULLY_CONNECTED" and operator.outputs[0].shape[0] > 1:
        return f"{code} of several rows"
    return None


QUALCOMM = Vendor(
    "Qualcomm's NPU", r"(SM|SA|SAR|SC|SSG|SW|SXR|QCM|QCS)\d{4}[A-Z]*", frozenset(_ON_QUALCOMM.split()), _qualcomm_limit
)
MEDIATEK = Vendor("MediaTek's NPU", r"MT\d{4}", frozenset(_ON_PHONES.split()), _mediatek_limit)
EDGE_TPU = Vendor("the Edge TPU", "EDGE-?TPU", frozenset(_ON_ALL.split()), _edge_tpu_limit)
VENDORS = (QUALCOMM, MEDIATEK, EDGE_TPU)


def chosen_chip(options: Options) -> tuple[Vendor, str]:
    chip = (options.chip or USUAL_CHIP).upper()
    for vendor in VENDORS:
        if re.fullmatch(vendor.chips, chip):
            return vendor, chip
    raise UsageError(
        f"--chip: tflite-npu has no '{options.chip}'; name one of Qualcomm's, such as {USUAL_CHIP}, "
        "one of MediaTek's, such as MT6989, or edge-tpu"
    )
