"""The operators of a file for NPUs, in the forms that the most vendors take."""

import math
from collections.abc import Mapping

import numpy as np
import tflite

from qcompiler.backend import Array, Graph
from qcompiler.backends.tflite.backports import backported
from qcompiler.backends.tflite.npu.exponential import exp_by_sigmoid
from qcompiler.backends.tflite.npu.layers import crop_afterward, depthwise_by_groups, widen_bias
from qcompiler.backends.tflite.npu.vendors import MOST_AXES, QUALCOMM, Vendor
from qcompiler.backends.tflite.program import Operator, Slot, Subgraph
from qcompiler.backends.tflite.respelling import (
    BLOCKS_BY_TRANSPOSE,
    Respelling,
    Speller,
    dense_plainly,
    lower_respelled,
)
from qcompiler.backends.tflite.versions import operand


def lower_for_npu(graph: Graph, vendor: Vendor) -> list[Subgraph]:
    own = {"DEPTHWISE_CONV_2D": depthwise_by_groups} if vendor is QUALCOMM else {}
    subgraphs = lower_respelled(graph, {**_RESPELLINGS, **own})
    for operator in subgraphs[0].operators:
        widen_bias(operator)
    return subgraphs


def _on_few_axes(out: Speller, conversion: Operator) -> Slot | None:
    x, y = operand(conversion), conversion.outputs[0]
    if len(x.shape) <= MOST_AXES or x.quant is None:
        return None
    shape = (math.prod(x.shape[: 1 - MOST_AXES]), *x.shape[1 - MOST_AXES :])
    return out.reshape(out.again([out.reshape(x, shape)], out.like(y, shape=shape)), y.shape)


def _relu_then_minimum(out: Speller, clamp: Operator) -> Slot | None:
    """MediaTek's plugin has no RELU6 of its own, only a fused one."""
    x = operand(clamp)
    assert x.quant is not None
    six = out.const(x.quant.quantize(6.0), x.dtype, x.quant)
    return out.add("MINIMUM", [out.add("RELU", [x], out.like(x)), six], out.like(x), "MaximumMinimum")


def _by_mean(out: Speller, total: Operator) -> Slot | None:
    """An int8 SUM would make the file ask for a recent runtime."""
    spelled = backported(total, None)
    if spelled[0] is total:
        return None
    out.operators += spelled
    return total.outputs[0]


def _negated(out: Speller, x: Slot) -> Slot:
    """Of int16 codes, whose zero point is 0."""
    if x.data is not None:
        return out.const(-np.maximum(x.data, -np.iinfo(x.dtype).max), x.dtype, x.quant)
    return out.add("SUB", [out.const(0, x.dtype, x.quant), x], out.like(x), "Sub", PotScaleInt16=False)


def _absolute_by_maximum(out: Speller, absolute: Operator) -> Slot | None:
    """Qualcomm's NPU has no int16 ABS."""
    x = operand(absolute)
    if x.dtype != np.int16:
        return None
    size = out.add("MAXIMUM", [x, _negated(out, x)], out.like(x), "MaximumMinimum")
    return out.add("QUANTIZE", [size], out.like(absolute.outputs[0]))


def _minimum_by_maximum(out: Speller, minimum: Operator) -> Slot | None:
    """Qualcomm's NPU has no int16 MINIMUM."""
    y = minimum.outputs[0]
    if y.dtype != np.int16:
        return None
    operands = [_negated(out, operand(minimum, position)) for position in (0, 1)]
    return _negated(out, out.add("MAXIMUM", operands, out.like(y), "MaximumMinimum"))


def _pad_in_steps(out: Speller, pad: Operator) -> Slot | None:
    x, pads, y = operand(pad), operand(pad, 1).data, pad.outputs[0]
    if pads is None or not pads.any():
        return None
    if not (pads[-1].any() and pads[:-1].any()):
        return _pad_by_joining(out, pad, pads) if pad.code == "PADV2" and x.dtype == np.int16 else None
    # Qualcomm's NPU can give noise when it pads the last axis with others. A RESHAPE keeps it from merging the two.
    rows, value = math.prod(y.shape[:-1]), pad.inputs[2:]
    outer = out.again([x, out.const([*pads[:-1], (0, 0)]), *value], out.like(y, shape=(*y.shape[:-1], x.shape[-1])))
    matrix = [out.reshape(outer, (1, 1, rows, x.shape[-1])), out.const([*[(0, 0)] * 3, pads[-1]]), *value]
    return out.reshape(out.again(matrix, out.like(y, shape=(1, 1, rows, y.shape[-1]))), y.shape)


def _pad_by_joining(out: Speller, pad: Operator, pads: Array) -> Slot | None:
    """Qualcomm's plugin has no int16 PADV2."""
    x, value = operand(pad), operand(pad, 2).data
    if value is None:
        return None
    for axis in np.flatnonzero(pads.any(1)).tolist():
        shapes = [(*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in pads[axis].tolist()]
        before, after = (out.const(np.full(shape, value.item()), x.dtype, x.quant) for shape in shapes)
        parts = [part for part in (before, x, after) if part.shape[axis]]
        shape = (*x.shape[:axis], sum(part.shape[axis] for part in parts), *x.shape[axis + 1 :])
        x = out.add("CONCATENATION", parts, out.like(x, shape=shape), "Concatenation", Axis=axis)
    return x


def _indices_in_int32(out: Speller, search: Operator) -> Slot | None:
    """Qualcomm's NPU gives no int64 indices."""
    y = search.outputs[0]
    if y.dtype != np.int64:
        return None
    places = out.again(search.inputs, out.like(y, dtype=np.dtype(np.int32)), OutputType=tflite.TensorType.INT32)
    return out.add("CAST", [places], out.like(y))


def _gather_by_a_list(out: Speller, gather: Operator) -> Slot | None:
    """Qualcomm's NPU takes no scalar index."""
    x, index, y, axis = operand(gather), operand(gather, 1), gather.outputs[0], gather.options["Axis"]
    if index.shape:
        return None
    rows = out.again([x, out.reshape(index, (1,))], out.like(y, shape=(*x.shape[:axis], 1, *x.shape[axis + 1 :])))
    return out.reshape(rows, y.shape)


def _within_bounds(out: Speller, cut: Operator) -> Slot | None:
    """Qualcomm's compiler does not clamp an end to its axis, and runs out of memory on one that lies far past it."""
    x, given = operand(cut), [operand(cut, position).data for position in (1, 2, 3)]
    if any(row is None for row in given):
        return None
    rows = []
    for size, bounds in zip(x.shape, np.array(given).T.tolist()):
        start, stop, step = slice(*bounds).indices(size)
        rows.append((start, stop if stop >= 0 else -size - 1, min(max(step, -size), size) or 1))
    if np.array_equal(np.array(rows).T, np.array(given)):
        return None
    return out.again([x, *map(out.const, zip(*rows))], out.like(cut.outputs[0]))


_RESPELLINGS: Mapping[str, Respelling] = {
    **BLOCKS_BY_TRANSPOSE,
    "ABS": _absolute_by_maximum,
    "ARG_MAX": _indices_in_int32,
    "ARG_MIN": _indices_in_int32,
    "EXP": exp_by_sigmoid,
    "FULLY_CONNECTED": dense_plainly,
    "GATHER": _gather_by_a_list,
    "MINIMUM": _minimum_by_maximum,
    "PAD": _pad_in_steps,
    "PADV2": _pad_in_steps,
    "QUANTIZE": _on_few_axes,
    "RELU6": _relu_then_minimum,
    "STRIDED_SLICE": _within_bounds,
    "SUM": _by_mean,
    "TRANSPOSE_CONV": crop_afterward,
}
