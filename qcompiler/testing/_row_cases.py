"""The cases that a row's own fields call for: its highest rank, its layout and its types."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from qcompiler.ir import Precision, ops
from qcompiler.target.rules import OpRule
from qcompiler.testing._case import Case, Input, case
from qcompiler.testing._cases import CUBE, OPERANDS, plain_case, standard_cases

_SIZES = (2, 3, 5, 4, 2, 3, 2, 2)  # of up to as many axes as are tried
_IMAGE_RANK = 4


def row_cases(op: str, rule: OpRule, precision: Precision) -> Iterator[Case]:
    for rank in sorted({rule.max_rank or 0, _IMAGE_RANK * rule.channels_last} - {0}):
        yield from _of_rank(op, _SIZES[:rank])
    if precision is Precision.FLOAT and op in ops.MOVEMENTS | ops.BROADCASTING:
        for dtype in sorted((each for each in rule.dtypes or () if each.kind == "i"), key=str):
            yield from (typed for each in standard_cases().get(op, ())[:1] if (typed := _of_type(each, dtype)))


def _of_rank(op: str, shape: tuple[int, ...]) -> Iterator[Case]:
    """A second operand is broadcast along every other axis, so that no axes can be merged."""
    rank, whole = len(shape), replace(CUBE, shape=shape)
    if op in ops.UNARY | ops.BROADCASTING and op in OPERANDS:
        shapes = shape, tuple(1 if axis % 2 else size for axis, size in enumerate(shape))
        yield plain_case(op, *(replace(x, shape=s) for x, s in zip(OPERANDS[op], shapes) if isinstance(x, Input)))
    elif op == "Transpose":
        yield case(op, whole, perm=[*range(1, rank, 2), *range(0, rank, 2)][::-1])
    elif op == "Concat":
        yield case(op, whole, whole, axis=rank // 2)
    elif op == "Pad":
        yield case(op, whole, [index % 3 for index in range(2 * rank)])
    elif op == "Slice":
        yield case(op, whole, [1] * rank, list(shape))


def _of_type(floats: Case, dtype: np.dtype[Any]) -> Case | None:
    """The same on whole numbers, if ONNX defines the op for them."""
    model = onnx.ModelProto()
    model.CopyFrom(floats.model)
    retyped = [info for info in model.graph.input if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT]
    for info in retyped:
        info.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    for info in model.graph.output:
        info.ClearField("type")
    try:
        model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None
    samples = [each | {i.name: np.ceil(2 * each[i.name]).astype(dtype) for i in retyped} for each in floats.samples]
    return Case(model, samples) if retyped else None
