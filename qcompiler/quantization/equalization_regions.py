"""Which channels can be made louder in the layer that writes them, because the weights that read them undo it.

Every channel of a tensor gets a number. Channels that must be scaled alike, as those that an Add joins, have the
same one, and 0 stands for a channel that must stay as it is. Where two scaled tensors are multiplied, as in
squeeze-and-excitation, the product's channels get numbers whose gains follow from those of two others.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from qcompiler.ir import Array, Graph, Node, Precision, Tensor, ops
from qcompiler.rewrites.affine import Affine

Bounds = tuple[Array, Array]  # the lowest and highest value of each channel


@dataclass(eq=False)
class Region:
    """Layers whose outputs share channels, and what lies between them and the next layers."""

    sources: list[Node] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    sinks: list[Node] = field(default_factory=list)
    gates: list[Node] = field(default_factory=list)  # these must go on seeing the unscaled value
    shifts: list[Node] = field(default_factory=list)  # these add a constant, which is scaled too


class _Partition:
    """Union-find over numbers. The lowest of a set stands for it."""

    def __init__(self) -> None:
        self.parents = [0]

    def fresh(self, count: int) -> Array:
        self.parents += range(len(self.parents), len(self.parents) + count)
        return np.arange(len(self.parents) - count, len(self.parents))

    def root(self, number: int) -> int:
        while self.parents[number] != number:
            self.parents[number] = number = self.parents[self.parents[number]]
        return number

    def join(self, first: Array, second: Array | int) -> None:
        for pair in zip(first.tolist(), np.broadcast_to(second, first.shape).tolist()):
            low, high = sorted(map(self.root, pair))
            self.parents[high] = low

    def roots(self) -> Array:
        roots = list(self.parents)
        for number, parent in enumerate(roots):  # a parent is lower, and so already resolved
            roots[number] = roots[parent]
        return np.array(roots)


class ScalableChannels:
    """`can_unscale` says whether a gate may get a Mul before it."""

    def __init__(self, graph: Graph, can_unscale: Callable[[Node], bool]) -> None:
        self.numbers: dict[Tensor, Array] = {}
        self._alike, self._can_unscale = _Partition(), can_unscale
        self._found, self._products = Region(), list[Array]()
        for node in graph.nodes:
            self._visit(node)
        self._drop_bound_products()
        roots = self._alike.roots()
        self.count = len(roots)
        self.factors = np.stack(
            [np.arange(self.count), np.zeros(self.count, int)]
        )  # whose gains multiply to each one's
        for product, *factors in self._products:
            self.factors[:, product] = roots[factors]
        self.numbers = {t: roots[each] for t, each in self.numbers.items() if self.factors[:, roots[each]].any()}
        self.regions = self._regions()

    def of(self, tensor: Tensor) -> Array:
        return self.numbers[tensor] if tensor in self.numbers else np.zeros(tensor.extent(1), int)

    def in_region(self, region: Region) -> Array:
        found = np.concatenate([self.numbers[source.output] for source in region.sources])
        return np.asarray(found[found > 0])

    def _visit(self, node: Node) -> None:
        scaled = [tensor for tensor in node.inputs if tensor in self.numbers]
        results: Sequence[Array] | None = None
        if _is_layer(node) and (node.channels is not None or node.precision is Precision.FLOAT):
            self._found.sinks.append(node)
            self._found.sources += [node] * node.precision.static
            results = [self._alike.fresh(node.output.extent(1))] * node.precision.static
        elif not scaled or node.op in ("Shape", "Size"):
            return
        elif _opens_gate(node, scaled[0]) and self._can_unscale(node):
            self._found.gates.append(node)
            results = [self.numbers[scaled[0]]] * (node.op == "HardSwish")
        elif node.op in _RULES and all(map(_has_channels, node.outputs)):
            results = _RULES[node.op](self, node)
        for tensor in scaled if results is None else ():
            self._alike.join(self.numbers[tensor], 0)
        for tensor, numbers in zip(node.outputs, results or ()):
            self.numbers[tensor] = numbers
            if tensor.exported or tensor.pinned or (tensor.observed and channel_bounds(tensor) is None):
                self._alike.join(numbers, 0)

    def _passed(self, node: Node) -> list[Array] | None:
        """f(s * x) = s * f(x) for a positive s in each channel."""
        x, y = node.inputs[0], node.output
        alone = len(node.outputs) == 1 and not any(tensor in self.numbers for tensor in node.inputs[1:])
        return [self.numbers[x]] if alone and y.dims[1] == x.dims[1] and _keeps_channels(node) else None

    def _summed(self, node: Node) -> list[Array] | None:
        if node.op in ("Add", "Sub") and (affine := Affine.of(node)):
            self._found.shifts += [node] * (is_shift := bool(affine.gain == 1 and affine.per_channel(1)))
            return [self.numbers[affine.x]] if is_shift else None
        if not all(tensor in self.numbers and _lines_up(tensor, node.output) for tensor in node.inputs):
            return None
        for tensor in node.inputs[1:]:
            self._alike.join(self.numbers[tensor], self.numbers[node.inputs[0]])
        return [self.numbers[node.inputs[0]]]

    def _multiplied(self, node: Node) -> list[Array] | None:
        x, *others = sorted((t for t in node.inputs if t in self.numbers), key=lambda tensor: -tensor.typical_size)
        if not _lines_up(x, node.output) or x in others:
            return None
        if not (others and _lines_up(others[0], node.output)):
            for other in others:
                self._alike.join(self.numbers[other], 0)
            return [self.numbers[x]]
        self._products.append(np.stack([self._alike.fresh(x.extent(1)), self.numbers[x], self.numbers[others[0]]]))
        return [self._products[-1][0]]

    def _drop_bound_products(self) -> None:
        """A product that is tied to other channels, or whose gain is limited, takes that of its larger factor alone."""
        limited = [*map(gated_by, self._found.gates), *(tensor for tensor in self.numbers if tensor.made_by("Clip"))]
        while self._products:
            roots = self._alike.roots()
            bound = np.bincount(roots)[roots] > 1
            for numbers in (*(self.numbers[tensor] for tensor in limited), *(each[1:] for each in self._products)):
                bound[numbers] = True
            dropped = [each for each in self._products if bound[each[0]].any()]
            if not dropped:
                return
            self._products = [each for each in self._products if not bound[each[0]].any()]
            for product, larger, smaller in dropped:
                self._alike.join(product, larger)
                self._alike.join(smaller, 0)

    def _joined(self, node: Node) -> list[Array] | None:
        if not all(map(_has_channels, node.inputs)):
            return None
        along_channels = node.attr("axis") % node.output.rank == 1
        return [np.concatenate([self.of(tensor) for tensor in node.inputs])] if along_channels else self._summed(node)

    def _split(self, node: Node) -> list[Array]:
        numbers = self.numbers[node.inputs[0]]
        if node.attr("axis") % node.output.rank != 1:
            return [numbers] * len(node.outputs)
        return np.split(numbers, np.cumsum([tensor.extent(1) for tensor in node.outputs])[:-1])

    def _sliced(self, node: Node) -> list[Array] | None:
        if not ops.has_constant_settings(node):
            return None
        return [self.numbers[node.inputs[0]][ops.slice_ranges(node).get(1, slice(None))]]

    def _regions(self) -> list[Region]:
        """A gate or a shift is paid for whole, so the layers behind its channels are of one region."""
        found, together = self._found, _Partition()
        together.fresh(self.count - 1)
        shifted = [node.output for node in found.shifts]
        for tensor in (*(node.output for node in found.sources), *map(gated_by, found.gates), *shifted):
            if tensor in self.numbers:
                numbers = self.factors[:, self.numbers[tensor]]
                together.join(numbers[numbers > 0], numbers.max())
        roots, regions = together.roots(), dict[int, Region]()

        def holding(tensor: Tensor) -> Iterable[Region]:
            keys = np.unique(roots[self.factors[:, self.numbers[tensor]]]).tolist() if tensor in self.numbers else []
            return [regions.setdefault(key, Region()) for key in keys if key]

        for tensor in self.numbers:
            for region in holding(tensor):
                region.tensors.append(tensor)
                region.sources += [node for node in tensor.inputs if _is_layer(node)]
                region.shifts += [node for node in tensor.inputs if tensor in shifted]
        for node in found.sinks:
            for region in holding(node.inputs[0]):
                region.sinks.append(node)
        for node in found.gates:
            for region in holding(gated_by(node)):
                region.gates.append(node)
        return [region for region in regions.values() if region.sinks]


_HOMOGENEOUS = (
    *ops.RESHAPES,
    *("AveragePool", "Clip", "GlobalAveragePool", "GlobalMaxPool", "LeakyRelu", "MaxPool", "PRelu", "Pad", "Relu"),
    *("ReduceMax", "ReduceMean", "ReduceSum", "Resize"),
)
_RULES: Mapping[str, Callable[[ScalableChannels, Node], Sequence[Array] | None]] = {
    **dict.fromkeys(_HOMOGENEOUS, ScalableChannels._passed),
    **dict.fromkeys(("Add", "Max", "Min", "Sub"), ScalableChannels._summed),
    "Concat": ScalableChannels._joined,
    "Mul": ScalableChannels._multiplied,
    "Slice": ScalableChannels._sliced,
    "Split": ScalableChannels._split,
}


def channel_bounds(tensor: Tensor) -> Bounds | None:
    while tensor.observed and tensor.observed.by_channel is None and (node := tensor.made_by(*ops.RESHAPES)):
        tensor = node.inputs[0]
    if tensor.observed is None or tensor.observed.by_channel is None or not np.isfinite(tensor.observed.peak):
        return None
    return tensor.observed.by_channel


def gated_by(gate: Node) -> Tensor:
    return next(tensor for tensor in gate.inputs if tensor.is_activation)


def _has_channels(tensor: Tensor) -> bool:
    return tensor.shape is not None and tensor.rank > 1 and isinstance(tensor.dims[1], int) and tensor.dims[1] > 0


def _lines_up(operand: Tensor, result: Tensor) -> bool:
    return operand.rank == result.rank and operand.dims[1] == result.dims[1]


def _is_layer(node: Node) -> bool:
    return ops.has_free_weights(node) and _has_channels(node.output) and ops.channel_axis(node) == 1


def _opens_gate(node: Node, x: Tensor) -> bool:
    """The first node of a gate in x * gate(x)."""
    if node.op == "HardSwish":
        return True
    if not any(reader.op == "Mul" and reader is not node for reader in x.consumers):
        return False
    onward = node.output.sole_consumer
    scalar = node.op == "Mul" and any(tensor.scalar is not None for tensor in node.inputs)
    clamped = onward and onward.op == "Add" and (clip := onward.output.sole_consumer) and clip.op == "Clip"
    return node.op in ("HardSigmoid", "Sigmoid") or bool(scalar and clamped)


def _keeps_channels(node: Node) -> bool:
    x, y = node.inputs[0], node.output
    if node.op in ops.RESHAPES:
        return x.dims[0] == y.dims[0]
    if node.op == "Clip":  # no gain takes a channel as far as the ceiling
        return node.precision.static and (ops.clamp_bounds(node) or (-1,))[0] == 0
    if node.op == "Pad":
        pads, filler = node.inputs[1].value, node.input(2)
        return pads is not None and not node.input(3) and not pads[1] and (not filler or filler.scalar in (0, -np.inf))
    if node.op in ops.REDUCTIONS:
        return ops.has_constant_settings(node) and min(ops.reduced_axes(node), default=0) > 1
    return node.op != "Resize" or node.attr("coordinate_transformation_mode") != "tf_crop_and_resize"
