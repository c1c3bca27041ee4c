"""Same-scale groups: the tensors that must share one scale and zero point."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from qcompiler.ir import Graph, Node, Quant, Tensor, ops
from qcompiler.ir.annotations import Range
from qcompiler.ir.walks import reachable
from qcompiler.quantization.scale_rules import obeys
from qcompiler.target.rules import Scale
from qcompiler.target.target import Context


@dataclass(eq=False)
class Group:
    members: list[Tensor] = field(default_factory=list)
    required: Quant | None = None  # by a kernel or by the source


class Groups:
    """Union-find over tensors."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._group: dict[Tensor, Group] = {}

    def __getitem__(self, tensor: Tensor) -> Group:
        if tensor not in self._group:
            self._group[tensor] = Group([tensor], required_qparams(tensor, self.context))
        return self._group[tensor]

    def join(self, first: Tensor, second: Tensor) -> bool:
        """Merge their groups, unless each requires a scale of its own."""
        small, large = sorted((self[first], self[second]), key=lambda group: len(group.members))
        if small.required and large.required and not same_steps(small.required, large.required):
            return False
        if small is not large:
            large.members += small.members
            large.required = large.required or small.required
            self._group.update(dict.fromkeys(small.members, large))
        return True


def joined_groups(graph: Graph, context: Context, apart: Collection[Node] = ()) -> Groups:
    """The groups of a graph whose scales are unified, as if the nodes in `apart` joined nothing."""
    groups = Groups(context)
    for node in graph.nodes:
        tensors = ops.data_tensors(node) if shares_scale(node, context) and node not in apart else []
        for tensor in tensors[1:]:
            groups.join(tensor, tensors[0])
    return groups


def shares_scale(node: Node, context: Context) -> bool:
    """Whether the node's data tensors are one group. int8 and uint8 differ only by their zero points."""
    if node.op == "Convert":
        return {str(tensor.storage) for tensor in node.tensors} == {"int8", "uint8"}
    return node.precision.static and context.rule(node).scale is Scale.SAME


def fixed_qparams(tensor: Tensor, context: Context) -> Quant | None:
    node = tensor.producer
    return context.rule(node).fixed.get(node.precision) if node and node.op != "Convert" else None


def required_qparams(tensor: Tensor, context: Context) -> Quant | None:
    return fixed_qparams(tensor, context) or _allowed_pin(tensor, context)


def _allowed_pin(tensor: Tensor, context: Context) -> Quant | None:
    """Hardware with a rule for scales takes no other, whatever the source has. Only an interface cannot be changed."""
    pin, scheme = _usable_pin(tensor), context.target.scheme
    if pin is None or scheme.activation_scale is None or (tensor.is_graph_io and tensor.value is None):
        return pin
    lopsided = scheme.symmetric and pin.dtype.itemsize == 1 and pin.stored_as(np.int8).zero_point
    return pin if obeys(pin, scheme.activation_scale) and not lopsided else None


def _usable_pin(tensor: Tensor) -> Quant | None:
    """The source's scale, if it is per-tensor, as wide as the storage, and symmetric where that has 16 bits."""
    pin, storage = tensor.pinned, tensor.storage
    if pin is None or storage is None or pin.axis is not None or pin.dtype.itemsize != storage.itemsize:
        return None
    return None if storage.itemsize == 2 and pin.stored_as(np.int16).zero_point else pin


def span(tensor: Tensor) -> Range | None:
    """The values that a tensor's scale should cover, if it asks for any."""
    if tensor.value is not None:
        finite = tensor.value[np.isfinite(tensor.value)]
        saturates = any(node.marks.get("_saturating") for node in tensor.outputs)
        return Range(float(finite.min()), float(finite.max())) if finite.size and not saturates else None
    return tensor.observed or (Range(*tensor.pinned.bounds) if tensor.pinned else None)


def is_clipped(tensor: Tensor, qparams: Quant, context: Context) -> bool:
    other, values = fixed_qparams(tensor, context), span(tensor)
    if other is not None:
        return other.step > qparams.step
    low, high = qparams.bounds
    return values is not None and (values.low < low - qparams.step or values.high > high + 1.01 * qparams.step)


def neighbourhood(start: Tensor, context: Context) -> list[Node]:
    """The same-scale nodes that a tensor reaches."""

    def sharing(tensor: Tensor) -> list[Node]:
        return [node for node in tensor.neighbours if node.op != "Convert" and shares_scale(node, context)]

    tensors = reachable([start], lambda tensor: (t for node in sharing(tensor) for t in ops.data_tensors(node)))
    return list(dict.fromkeys(node for tensor in tensors for node in sharing(tensor)))


def same_steps(first: Quant, second: Quant) -> bool:
    return first.dtype.itemsize == second.dtype.itemsize and first.stored_as(second.dtype).same(second)


def set_qparams(members: list[Tensor], qparams: Quant) -> None:
    for tensor in members:
        assert tensor.storage is not None
        tensor.quant = qparams if qparams.dtype == tensor.storage else qparams.stored_as(tensor.storage)


def fixed_range_meetings(graph: Graph, context: Context) -> list[tuple[Tensor, list[Node]]]:
    """Each fixed-range output whose same-scale group has other sources too, with the nodes of that group."""
    found = []
    for node in graph.nodes:
        if fixed_qparams(node.output, context) and any(shares_scale(n, context) for n in node.output.outputs):
            group = neighbourhood(node.output, context)
            if any(len(set(ops.data_inputs(member))) > 1 or member.op in ops.CLAMPS for member in group):
                found.append((node.output, group))
    return found


def scales_are_free(graph: Graph, context: Context) -> bool:
    return context.target.scheme.activation_scale is None
