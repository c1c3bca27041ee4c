"""Other spellings for operators that old runtimes load, and then get wrong."""

import math
from dataclasses import replace
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from qcompiler.backend import Quant
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.versions import OLDEST, RECENT, Release, oldest_runtime, operand

_STEEPEST_MEAN = 2**22  # of the input's step to the output's, past which rescaling overflows


def backported(operator: Operator, wanted: Release | None) -> list[Operator]:
    """What to write in its place. A spelling that costs much time is only for a runtime that was asked for."""
    if operator.code == "TRANSPOSE" and wanted == OLDEST:
        return _moving_every_axis(operator)
    if oldest_runtime(operator) < RECENT or (wanted and wanted >= RECENT):
        return [operator]
    if operator.code == "FULLY_CONNECTED" and (wanted or _signature(operator.outputs[0]).count(-1) <= 1):
        return _as_matrix(operator)
    if operator.code == "QUANTIZE" and wanted:  # NPUs take the plain form, and no int32
        return _through_int32(operator)
    return (_by_mean(operator) if operator.code == "SUM" else None) or [operator]


def _signature(slot: Slot) -> tuple[int, ...]:
    return slot.signature or slot.shape


def _integers(name: str, values: ArrayLike) -> Slot:
    array = np.asarray(values, np.int32)
    return Slot(name, array.dtype, array.shape, data=array)


def _as_matrix(dense: Operator) -> list[Operator]:
    """With a scale for each channel, the old kernel takes its output's first two axes for rows and channels."""
    x, y, label = operand(dense), dense.outputs[0], dense.label
    shape = (math.prod(y.shape[:-1]), y.shape[-1])
    rows = replace(y, name=f"{y.name}/rows", shape=shape, signature=y.signature and (-1, shape[1]))
    operators = [replace(dense, outputs=[rows], options=dense.options | {"KeepNumDims": False})]
    sizes = _integers(f"{y.name}/sizes", _signature(y))
    if _signature(y).count(-1) > 1:
        given, both = (Slot(f"{y.name}/{n}", sizes.dtype, (n * len(y.shape),)) for n in (1, 2))
        places = _integers(f"{y.name}/places", [*range(len(y.shape) - 1), both.shape[0] - 1])
        known, sizes = sizes, replace(sizes, data=None)
        operators += [
            Operator("SHAPE", [x], [given], "ShapeOptions", {"OutType": 2}, label),
            Operator("CONCATENATION", [given, known], [both], "ConcatenationOptions", {}, label),
            Operator("GATHER", [both, places], [sizes], "GatherOptions", {}, label),
        ]
    return [*operators, Operator("RESHAPE", [rows, sizes], [y], "", {}, label)]


def _moving_every_axis(transpose: Operator) -> list[Operator]:
    """The old kernel divides by the size of each leading axis that stays in place, which may be empty."""
    x, perm = operand(transpose), operand(transpose, 1).data
    assert perm is not None
    kept = sum(1 for _ in takewhile(lambda axis: perm[axis] == axis, range(len(perm))))
    if -1 not in _signature(x)[:kept]:
        return [transpose]
    order = [*range(kept, len(perm)), *range(kept)]
    shape, signature = (tuple(sizes[axis] for axis in order) for sizes in (x.shape, _signature(x)))
    turned = replace(x, name=f"{transpose.outputs[0].name}/turned", shape=shape, signature=signature, alias="")
    return [
        replace(transpose, inputs=[x, _integers(f"{turned.name}/there", order)], outputs=[turned]),
        replace(transpose, inputs=[turned, _integers(f"{turned.name}/back", [order.index(axis) for axis in perm])]),
    ]


def _through_int32(widening: Operator) -> list[Operator]:
    """The old kernel makes int16 from int32, but not from int8."""
    x = operand(widening)
    assert x.quant is not None
    qparams = Quant.of(x.quant.scale, x.quant.zero_point, np.int32)
    wide = Slot(f"{widening.outputs[0].name}/wide", qparams.dtype, x.shape, x.signature, qparams)
    return [Operator("CAST", [x], [wide], "", {}, widening.label), replace(widening, inputs=[wide])]


def _by_mean(total: Operator) -> list[Operator] | None:
    """On a scale that is finer by the number of terms, a mean has the codes of the sum."""
    x, axes, y = operand(total), operand(total, 1).data, total.outputs[0]
    assert x.quant is not None and y.quant is not None and axes is not None
    sizes = [_signature(x)[axis] for axis in axes]
    count = math.prod(sizes)
    if x.dtype != np.int8 or len(y.shape) > 4:  # above that rank, the old MUL cannot broadcast
        return None
    if min(sizes) < 1 or count * x.quant.step > _STEEPEST_MEAN * y.quant.step:
        return None
    mean = replace(y, name=f"{y.name}/mean", quant=Quant.of(y.quant.step / count, y.quant.zero_point, y.dtype))
    factor = Slot(f"{y.name}/count", y.dtype, (), None, Quant.of(count / 64, 0, y.dtype), np.array(64, y.dtype))
    return [
        replace(total, code="MEAN", outputs=[mean]),
        Operator("MUL", [mean, factor], [y], "MulOptions", {}, total.label),
    ]
