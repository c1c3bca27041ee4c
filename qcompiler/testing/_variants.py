"""The forms in which a node can reach its kernel in a real model, though never in a case of one node.

Each is a change to the passes that finish a calibrated case.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.ir.annotations import Range
from qcompiler.ir.rewriting import insert
from qcompiler.ir.walks import reachable
from qcompiler.quantization.conversions import requantize_output
from qcompiler.target.rules import Scale
from qcompiler.target.target import Context, Pass, Stage, Target

_NARROW = 0.43  # no power of two, or requantizing would never have to round


@dataclass(frozen=True)
class Variant:
    summary: str
    target: Target
    gain: float = 1.0  # multiplies the first input


def variants(op: str, target: Target, every: bool) -> Iterator[Variant]:
    """Without `every`, only the narrowest clamp: a row may stand for several kernels, and each clamps for itself."""
    rule, scheme = target.rules[op], target.scheme
    clamps = sorted(rule.fuses, key=lambda bounds: bounds[1] - bounds[0])
    reach = max([1.0, *(abs(end) for bounds in clamps for end in bounds if math.isfinite(end))])
    for low, high in clamps if every else clamps[:1]:
        clamped = _with_edit(target, partial(_clamp, op, (low, high)), Stage.ACCELERATE)
        yield Variant(f"with a fused clamp to {low:g}..{high:g}", clamped, reach)
    if not every:
        return
    if op in ops.OUTPUT_CHANNEL_AXIS and scheme.per_channel and scheme.precision is not Precision.FLOAT:
        yield Variant("with one scale for its weights", replace(target, scheme=replace(scheme, per_channel=False)))
    if not scheme.precision.static:
        return
    if op == "Convert":
        yield Variant("requantizing", _with_edit(target, _requantize, Stage.SCALES, after="insert-conversions"))
    elif rule.scale is Scale.FREE and scheme.precision not in rule.fixed:
        yield Variant("with a narrow output range", _with_edit(target, partial(_narrow_outputs, op), Stage.SCALES))


def _with_edit(target: Target, edit: Callable[[Graph, Context], None], stage: Stage, after: str = "") -> Target:
    """The edit comes first in its stage, unless it has to follow a pass."""
    passes: Sequence[Pass] = target.passes
    position = sum(step.stage < stage for step in passes)
    position = next((index + 1 for index, step in enumerate(passes) if step.name == after), position)
    return replace(target, passes=[*passes[:position], Pass("vary-case", "", stage, 0, edit), *passes[position:]])


def _nodes(op: str, graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == op and node.output.is_float]


def _clamp(op: str, bounds: tuple[float, float], graph: Graph, context: Context) -> None:
    """The scale stays that of the unclamped result, as when it is shared. Otherwise saturating would hide the clamp."""
    for node in _nodes(op, graph):
        node.marks["_clamp"] = bounds


def _narrow_outputs(op: str, graph: Graph, context: Context) -> None:
    """As a percentile would, so that the kernel has to saturate."""
    for node in _nodes(op, graph):
        _narrow(node.output, _NARROW, _NARROW)


def _requantize(graph: Graph, context: Context) -> None:
    for node in [node for node in _nodes("Convert", graph) if node.inputs[0] in graph.inputs]:
        added = requantize_output(graph, node, node.output, "the conformance kit asks for it")
        for tensor in reachable([added.output], lambda t: (y for reader in t.consumers for y in reader.outputs)):
            _narrow(tensor, (1 + _NARROW) / 2, _NARROW)
        insert(graph, {}, {node: [added]})


def _narrow(tensor: Tensor, below: float, above: float) -> None:
    if tensor.observed:
        tensor.observed = Range(tensor.observed.low * below, tensor.observed.high * above)
