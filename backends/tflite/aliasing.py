"""Keeping LiteRT from overwriting a tensor that is still needed.

Its memory planner lets some operators write over an operand that nothing else reads, and lets RESHAPE share its input's
memory. It counts the readers of the operand and of the first tensor in that memory, but not of those in between.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from qcompiler.backends.tflite.program import Operator, Slot, Subgraph

_VIEWS = frozenset({"BITCAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE"})
_IN_PLACE = frozenset({"ADD", "DIV", "MUL", "SOFTMAX", "SUB"})


def protect_shared_memory(subgraph: Subgraph) -> None:
    """Give a copy to each operator that could otherwise write over what another one reads."""
    readers = Counter(slot for operator in subgraph.operators for slot in operator.inputs)
    borrowed: set[Slot | None] = set()  # may lie in another tensor's memory
    exposed: set[Slot | None] = set()  # views of a borrowed tensor that has other readers
    operators = []
    for operator in subgraph.operators:
        source, result = operator.inputs[0], operator.outputs[0]
        for position, slot in enumerate(operator.inputs):
            if slot and operator.code in _IN_PLACE and slot in exposed and readers[slot] == 1 and _fits(slot, result):
                operators.append(_copy(slot, operator.label))
                operator.inputs[position] = operators[-1].outputs[0]
        if operator.code in _VIEWS and (source in exposed or (source in borrowed and readers[source] > 1)):
            exposed.add(result)
        if operator.code in _VIEWS | _IN_PLACE:
            borrowed.add(result)
        operators.append(operator)
    subgraph.operators = operators


def _fits(operand: Slot, result: Slot) -> bool:
    return bool(operand.signature or result.signature) or np.prod(operand.shape) == np.prod(result.shape)


def _copy(slot: Slot, label: str) -> Operator:
    twin = replace(slot, name=f"{slot.name}/copy")
    if slot.signature or not slot.shape:
        return Operator("CAST", [slot], [twin], "", {}, label)
    bounds = np.array([[0] * len(slot.shape), slot.shape], np.int32)  # a SLICE, since XNNPACK takes that
    begin, size = (Slot(f"{twin.name}/bounds", row.dtype, row.shape, data=row) for row in bounds)
    return Operator("SLICE", [slot, begin, size], [twin], "SliceOptions", {}, label)
