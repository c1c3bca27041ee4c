"""Regions in which a convolution's output channels can be rescaled, because later weights undo it."""

from dataclasses import dataclass, field

from qcompiler.ir import Node, Precision, Tensor, ops
from qcompiler.rewrites.affine import Affine

# f(s * x) = s * f(x) for a positive s in each channel
_HOMOGENEOUS = {"Relu", "LeakyRelu", "PRelu", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Identity"}
_LARGEST = 24


@dataclass
class Region:
    source: Node
    tensors: list[tuple[Tensor, int]] = field(default_factory=list)  # each with the channel at which the source's start
    sinks: list[tuple[Node, int]] = field(default_factory=list)
    gates: list[Node] = field(default_factory=list)  # these must go on seeing the unscaled value
    shifts: list[Node] = field(default_factory=list)  # these add a constant, which is scaled too

    @property
    def channels(self) -> int:
        return self.source.output.extent(1)


def find_region(source: Node) -> Region | None:
    if not _is_layer(source) or not source.precision.static:
        return None
    region = Region(source, [(source.output, 0)])
    for tensor, offset in region.tensors:
        unobserved = tensor.observed is None or tensor.observed.by_channel is None
        if tensor.exported or tensor.pinned or unobserved or len(region.tensors) > _LARGEST:
            return None
        for reader in tensor.consumers:
            if not _follow(region, reader, tensor, offset):
                return None
    reached = [tensor for tensor, _ in region.tensors]
    if any(node.op == "Mul" and all(t in reached for t in node.inputs) for t in reached for node in t.inputs):
        return None
    return region if region.sinks else None


def _is_layer(node: Node) -> bool:
    free = ops.has_weights(node) and not (node.inputs[1].pinned or node.inputs[1].quant)
    return free and node.op != "Linear" and node.output.rank == 4


def _follow(region: Region, reader: Node, tensor: Tensor, offset: int) -> bool:
    whole = tensor.dims[1] == region.channels
    if _is_layer(reader):
        region.sinks.append((reader, offset))
        return reader.channels is not None or reader.precision is Precision.FLOAT
    if reader.op == "Concat" and reader.attr("axis") in (1, -3):
        starts = [sum(t.extent(1) for t in reader.inputs[:i]) for i, each in enumerate(reader.inputs) if each is tensor]
        region.tensors += [(reader.output, offset + start) for start in starts]
        return True
    if whole and tensor is region.source.output and _opens_gate(reader):
        region.gates.append(reader)
        if reader.op != "HardSwish":
            return True
    elif reader.op == "Add" and whole and (affine := Affine.of(reader)) and affine.per_channel(1):
        region.shifts.append(reader)
    elif not _is_homogeneous(reader, tensor):
        return False
    region.tensors.append((reader.output, offset))
    return reader.output.shape is not None and reader.output.rank == 4 and reader.output.dims[1] == tensor.dims[1]


def _opens_gate(node: Node) -> bool:
    """The first node of a gate in x * gate(x)."""
    if node.op in ("Sigmoid", "HardSwish"):
        return True
    onward = node.output.sole_consumer
    scalar = node.op == "Mul" and any(tensor.scalar is not None for tensor in node.inputs)
    return bool(
        scalar and onward and onward.op == "Add" and (clip := onward.output.sole_consumer) and clip.op == "Clip"
    )


def _is_homogeneous(node: Node, tensor: Tensor) -> bool:
    if node.op == "Mul":
        return node.inputs[0] is not node.inputs[1]
    if node.op == "Pad":
        return (value := node.input(2)) is None or value.scalar in (0, -float("inf"))
    if node.op == "ReduceMean":
        return node.inputs[-1].value is not None and min(ops.reduced_axes(node)) > 1
    return node.op in _HOMOGENEOUS and node.inputs[0] is tensor and len(node.outputs) == 1
