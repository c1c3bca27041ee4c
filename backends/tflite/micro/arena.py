"""The size of the arena that TFLite Micro needs for a program, with its reference kernels on a 64-bit machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qcompiler.backends.tflite.program import Operator, Slot, Subgraph

_ALIGNMENT = 16
# Upper bounds on the interpreter's records, which last for its whole life or while it prepares.
_FIXED, _PER_TENSOR, _PER_OPERATOR, _PER_SCALE = 2048, 96, 320, 8
_LOOKUP_TABLES = {"SOFTMAX": 2064}
# Bytes of scratch for each element of the output.
_ACCUMULATORS = {"MEAN": 4, "SUM": 4, "TRANSPOSE_CONV": 8}


@dataclass
class _Buffer:
    size: int
    first: int  # the operators between which it is alive
    last: int
    offset: int = 0


def arena_bytes(subgraphs: Sequence[Subgraph]) -> int:
    """In whole KiB."""
    total = _FIXED + sum(_planned(_buffers(subgraph)) + _records(subgraph) for subgraph in subgraphs)
    return math.ceil(total / 1024) * 1024


def _aligned(slot: Slot, itemsize: int = 0) -> int:
    return math.ceil(math.prod(slot.shape) * (itemsize or slot.dtype.itemsize) / _ALIGNMENT) * _ALIGNMENT


def _operands(operator: Operator) -> list[Slot]:
    return [slot for slot in (*operator.inputs, *operator.outputs) if slot]


def _buffers(subgraph: Subgraph) -> list[_Buffer]:
    live, scratch = {slot: _Buffer(_aligned(slot), -1, -1) for slot in subgraph.inputs}, []
    for time, operator in enumerate(subgraph.operators):
        for slot in _operands(operator):
            if slot.data is None:
                live.setdefault(slot, _Buffer(_aligned(slot), time, time)).last = time
        if operator.code in _ACCUMULATORS:
            scratch.append(_Buffer(_aligned(operator.outputs[0], _ACCUMULATORS[operator.code]), time, time))
    for slot in live.keys() & subgraph.outputs:
        live[slot].last = len(subgraph.operators)
    return [*live.values(), *scratch]


def _planned(buffers: list[_Buffer]) -> int:
    """As Micro's planner does: the largest first and the later of equals, each in the lowest gap that it fits."""
    placed: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.size)[::-1]:
        rivals = (other for other in placed if other.first <= buffer.last and buffer.first <= other.last)
        for other in sorted(rivals, key=lambda other: other.offset):
            if other.offset - buffer.offset >= buffer.size:
                break
            buffer.offset = max(buffer.offset, other.offset + other.size)
        placed.append(buffer)
    return max((buffer.offset + buffer.size for buffer in placed), default=0)


def _records(subgraph: Subgraph) -> int:
    slots = {slot for operator in subgraph.operators for slot in _operands(operator)}
    widest = max((slot.quant.scale.size for slot in slots if slot.quant), default=0)  # read while it prepares
    return _PER_TENSOR * len(slots) + _PER_SCALE * widest + sum(map(_kept, subgraph.operators))


def _kept(operator: Operator) -> int:
    """What a kernel allocates for good."""
    size = _PER_OPERATOR + _LOOKUP_TABLES.get(operator.code, 0)
    if "CONV" in operator.code or operator.code == "FULLY_CONNECTED":
        size += _PER_SCALE * operator.outputs[0].shape[-1]
    if operator.code == "BATCH_MATMUL":  # transposed copies of its operands
        size += sum(_aligned(slot) + _PER_TENSOR for slot in operator.inputs if slot)
    return size
