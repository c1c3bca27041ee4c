"""Which operators run on the GPU. LiteRT gives it one partition, the largest, and runs the rest on the CPU."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from qcompiler.backend import Artifact, Context, Fallback, Graph, Placement
from qcompiler.backends.tflite.gpu.driver import lack_of_driver, loading_log
from qcompiler.backends.tflite.gpu.emit import lower_for_gpu
from qcompiler.backends.tflite.gpu.rules import RANK
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.versions import operand

_REFUSALS = re.compile(r"not supported by GPU delegate:\n(.*?)\n[^\n]*will run on the GPU", re.DOTALL)
_REFUSAL = re.compile(r"^([A-Z][A-Z_0-9]+): (.+)", re.MULTILINE)
_CUT_OFF = "the GPU takes one partition, and an op on the CPU lies between that and this"


def place(artifact: Artifact, graph: Graph, context: Context) -> Placement:
    operators = [each for each in lower_for_gpu(graph).operators if not _unpacks_weights(each)]
    left = {operator: reason for operator in operators if (reason := _objection(operator))}
    log = None if lack_of_driver() else loading_log(artifact)
    if log is not None:
        left = _refused(log, operators, left)
    taken = _largest_partition(operators, left)
    origins = {node.label: node.origin for node in graph.nodes}
    stranded = sorted((operator for operator in operators if operator not in taken), key=lambda each: each not in left)
    fallbacks = tuple(
        Fallback(origins[each.label].name, origins[each.label].op, left.get(each, _CUT_OFF)) for each in stranded
    )
    return Placement("the GPU", log is not None, int(bool(taken)), len(taken), fallbacks)


def _unpacks_weights(operator: Operator) -> bool:
    return operator.code == "DEQUANTIZE" and operand(operator).data is not None


def _objection(operator: Operator) -> str | None:
    slots = [slot for slot in (*operator.inputs, *operator.outputs) if slot]
    if operator.code in ("BITWISE_XOR", "SCATTER_ND"):
        return f"the GPU has no {operator.code}"
    if operator.code == "TOPK_V2" and slots[0].dtype != np.float32:
        return "the GPU's TOPK_V2 takes only floats"
    if any(len(slot.shape) > RANK for slot in slots):
        return f"the GPU takes no input or output of over {RANK} axes, which --merge-axes avoids"
    if all(slot.data is not None for slot in operator.inputs if slot):
        return "it reads only constants"
    return None


def _refused(log: str, operators: Sequence[Operator], expected: Mapping[Operator, str]) -> dict[Operator, str]:
    """The accelerator lists kinds of operator. Where the rules do not say which ones it means, all are counted."""
    listed = _REFUSALS.search(log)
    reasons = dict(_REFUSAL.findall(listed[1])) if listed else {}
    left = {operator: reason for operator, reason in expected.items() if operator.code in reasons}
    unexpected = reasons.keys() - {operator.code for operator in left}
    return left | {each: f"{each.code}: {reasons[each.code]}" for each in operators if each.code in unexpected}


def _largest_partition(operators: Sequence[Operator], left: Mapping[Operator, str]) -> set[Operator]:
    """The two sides take turns, from that of the first operator, and each runs all that it can."""
    turns: dict[Operator, int] = {}
    ready: dict[Slot | None, int] = {}
    for operator in operators:
        earliest = max(ready.get(slot, int(operators[0] in left)) for slot in operator.inputs)
        turns[operator] = earliest + (earliest % 2 != (operator in left))
        ready |= dict.fromkeys(operator.outputs, turns[operator])
    sizes = Counter(turn for operator, turn in turns.items() if operator not in left)
    largest = max(sizes, key=sizes.__getitem__, default=None)
    return {operator for operator, turn in turns.items() if turn == largest}
