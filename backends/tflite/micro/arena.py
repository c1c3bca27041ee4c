"""The size of the arena that TFLite Micro needs for a program, with its reference kernels or CMSIS-NN's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qcompiler.backends.tflite.micro.scratch import Kernels, scratch_bytes
from qcompiler.backends.tflite.program import Operator, Slot, Subgraph

_ALIGNMENT = 16
# Upper bounds on the interpreter's records on a 64-bit machine, which last for its whole life or while it prepares.
_FIXED, _PER_TENSOR, _PER_OPERATOR, _PER_SCALE = 2048, 96, 320, 8
_LOOKUP_TABLES = {"SOFTMAX": 2064}


@dataclass
class _Buffer:
    size: int
    first: int  # the operators between which it is alive
    last: int
    offset: int = 0


def arena_bytes(subgraphs: Sequence[Subgraph]) -> int:
    """In whole KiB."""
    total = _FIXED + sum(_tensors(subgraph) + _records(subgraph) for subgraph in subgraphs)
    return math.ceil(total / 1024) * 1024


def _tensors(subgraph: Subgraph) -> int:
    """The planner is greedy, so smaller buffers do not always make a smaller plan: each set of kernels is planned."""
    return max(_planned(_buffers(subgraph, kernels)) for kernels in Kernels)


def _rounded(size: int) -> int:
    return math.ceil(size / _ALIGNMENT) * _ALIGNMENT


def _aligned(slot: Slot) -> int:
    return _rounded(math.prod(slot.shape) * slot.dtype.itemsize)


def _operands(operator: Operator) -> list[Slot]:
    return [slot for slot in (*operator.inputs, *operator.outputs) if slot]


def _buffers(subgraph: Subgraph, kernels: Kernels) -> list[_Buffer]:
    live, scratch = {slot: _Buffer(_aligned(slot), -1, -1) for slot in subgraph.inputs}, []
    for time, operator in enumerate(subgraph.operators):
        for slot in _operands(operator):
            if slot.data is None:
                live.setdefault(slot, _Buffer(_aligned(slot), time, time)).last = time
        scratch += [_Buffer(_rounded(size), time, time) for size in scratch_bytes(operator, kernels) if size]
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
