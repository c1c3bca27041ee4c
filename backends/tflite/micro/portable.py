"""Spellings that are also right on CMSIS-NN's kernels, and on the TFLite Micro of May 2024 that vendors' SDKs hold."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.respelling import Respelling, Speller, dense_plainly
from qcompiler.backends.tflite.versions import operand

_MOST_REDUCED_AXES = 2
_FUSED = {"RELU": 1, "RELU6": 3}
_LONGEST_SWAPPED_AXIS = 2**13 - 1  # CMSIS-NN keeps offsets of up to eight rows in 16 bits


def respellings(integer_only: bool) -> Mapping[str, Respelling]:
    return {
        "FULLY_CONNECTED": dense_plainly,
        "SUB": _add_the_negative,
        "TRANSPOSE": _swap_on_three_axes if integer_only else _transpose,
        **dict.fromkeys(_FUSED, _clamp_by_adding),
        **dict.fromkeys(("MAXIMUM", "MINIMUM"), _extremum_in_int32),
        **dict.fromkeys(("MEAN", "REDUCE_MAX", "SUM"), _reduce_two_axes),
    }


def age_notes(operators: Sequence[Operator]) -> list[str]:
    """For what has no older spelling without floats."""
    recent = any(operator.code == "TRANSPOSE" and operand(operator).dtype == np.int16 for operator in operators)
    return ["its int16 TRANSPOSE needs a TFLite Micro of March 2025 or newer"] if recent else []


def _cast(out: Speller, x: Slot, dtype: type) -> Slot:
    """The codes themselves, in a wider type."""
    if x.data is not None:
        return out.const(x.data, dtype)
    return out.add("CAST", [x], out.like(x, dtype=np.dtype(dtype), quant=None))


def _add_the_negative(out: Speller, sub: Operator) -> Slot | None:
    """SUB has taken int32 only since June 2025."""
    x, y = operand(sub), operand(sub, 1)
    if x.dtype != np.int32:
        return None
    negative = out.add("MUL", [y, out.const(-1)], out.like(y), "Mul") if y.data is None else out.const(-y.data)
    return out.add("ADD", [x, negative], out.like(sub.outputs[0]), "Add")


def _clamp_by_adding(out: Speller, clamp: Operator) -> Slot | None:
    """RELU has taken int16 only since March 2025, and RELU6 since September 2024."""
    x = operand(clamp)
    if x.dtype != np.int16:
        return None
    options = {"FusedActivationFunction": _FUSED[clamp.code], "PotScaleInt16": False}
    return out.add("ADD", [x, out.const(0, x.dtype, x.quant)], out.like(clamp.outputs[0]), "Add", **options)


def _extremum_in_int32(out: Speller, extremum: Operator) -> Slot | None:
    """These have taken int16 only since September 2024."""
    y = extremum.outputs[0]
    if y.dtype != np.int16:
        return None
    operands = [_cast(out, operand(extremum, position), np.int32) for position in (0, 1)]
    return out.add("CAST", [out.again(operands, out.like(y, dtype=np.dtype(np.int32), quant=None))], out.like(y))


def _reduce_two_axes(out: Speller, reduction: Operator) -> Slot | None:
    """Older kernels overrun a list of two axes, and are then wrong in silence. Neighbouring axes become one."""
    x, axes, y = operand(reduction), operand(reduction, 1).data, reduction.outputs[0]
    if axes is None or axes.size <= _MOST_REDUCED_AXES:
        return None
    runs = groupby(range(len(x.shape)), lambda axis: axis in axes)
    sizes = [(reduced, math.prod(x.shape[axis] for axis in run)) for reduced, run in runs]
    merged = out.reshape(x, [size for _, size in sizes])
    places = out.const([place for place, (reduced, _) in enumerate(sizes) if reduced])
    result = out.like(y, shape=tuple(1 if reduced else size for reduced, size in sizes))
    return out.reshape(out.again([merged, places], result, KeepDims=True), y.shape)


def _transpose(out: Speller, transpose: Operator) -> Slot | None:
    """It has taken int16 only since March 2025. A float holds any such code exactly."""
    x, y = operand(transpose), transpose.outputs[0]
    if x.dtype != np.int16:
        return _swap_on_three_axes(out, transpose)
    wide = _cast(out, x, np.float32)
    return out.add("CAST", [out.again([wide, transpose.inputs[1]], out.like(wide, shape=y.shape))], out.like(y))


def _swap_on_three_axes(out: Speller, transpose: Operator) -> Slot | None:
    """CMSIS-NN's loop that swaps the last two of two or four axes overflows on long ones. With three it is not used."""
    x, perm = operand(transpose), operand(transpose, 1).data
    swaps = perm is not None and perm.tolist() in ([1, 0], [0, 1, 3, 2])
    if not swaps or x.dtype != np.int8 or max(x.shape[-2:]) <= _LONGEST_SWAPPED_AXIS:
        return None
    matrices = out.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))
    return out.reshape(out.transpose(matrices, (0, 2, 1)), transpose.outputs[0].shape)
