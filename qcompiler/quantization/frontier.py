"""The plans that buy the most accuracy for their time.

A tensor's noise goes only when every node around it is raised, and a conversion appears wherever neighbours differ.
Noise plus a price times cost is then minimized exactly by a minimum cut, and each price gives one plan.
"""

import itertools
import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from qcompiler.analysis.noise import LEVELS, constant_noise, copied_from, rounding_noise, step_of
from qcompiler.ir import Array, Graph, Node, Precision, Tensor, ops
from qcompiler.quantization.capability import TINY_WEIGHTS, above_int8, objection_to
from qcompiler.quantization.costs import conversion_cost, graph_cost, node_cost
from qcompiler.quantization.min_cut import Cuts
from qcompiler.quantization.weight_noise import weight_noise
from qcompiler.target.target import Context

_LEFT_BY_DYNAMIC_SCALES = 0.3  # of an input's noise, when a layer quantizes it again for each sample
_WITH_DYNAMIC_INPUTS = 3.0  # a dynamic layer's noise over that of its weights alone
_PRICE_SPAN = (3e-2, 1e3)  # the share of the noise that must go for each share of time
_LAYER_PRICES = (0.0, 0.002, 0.01, 0.05, 1e6)  # in shares of time, for each convolution or matmul that is raised
_LEAST_COST, _CERTAIN = 1e-5, 1e9  # in shares of time
_LEAST_TIME = 2e5  # nanoseconds; below this, a model's time is all overhead and no saving shows


def as_decibels(noise: float) -> float:
    return -10 * math.log10(noise + 1e-15)


@dataclass(frozen=True)
class Plan:
    raised: frozenset[Node]
    noise: float
    slowdown: float  # the time that it adds, as a share of the model's
    growth: float  # the share of the weights that it stores in float

    @property
    def expense(self) -> float:
        return self.slowdown + self.growth / 4

    @property
    def decibels(self) -> float:
        return as_decibels(self.noise)

    @property
    def layers(self) -> int:
        return sum(map(ops.is_heavy, self.raised))


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor, with those that hold the same values and so add no noise of their own."""

    tensor: Tensor
    nodes: tuple[Node, ...]
    noise: float


class Outside(Enum):
    """The outside of an input or an output, which no plan can raise."""

    INTEGER = auto()
    FLOAT = auto()


class Frontier:
    """With `to_float`, any node is raised to float; otherwise int8 ones climb one step, and small ones to float."""

    def __init__(self, graph: Graph, context: Context, to_float: bool = False) -> None:
        self.graph, self.context, self.to_float = graph, context, to_float
        self.time = max(graph_cost(graph, context), _LEAST_TIME)
        self.sizes = {node: node.inputs[1].typical_size for node in graph.nodes if ops.has_weights(node)}
        self.tiny = TINY_WEIGHTS * sum(self.sizes.values())
        self.raised_to = {node: higher for node in graph.nodes if (higher := self._higher_precision(node))}
        self.extra = {
            n: node_cost(n, higher, context) - node_cost(n, n.precision, context)
            for n, higher in self.raised_to.items()
        }
        self.own_noise = {node: self._own_noise(node) for node in graph.nodes if node.precision is not Precision.FLOAT}
        self.signals, self.floor = self._signals()
        self.borders = [(t, nodes) for t in graph.values() if t.is_activation and len(nodes := self._around(t)) > 1]
        self.start = self.evaluate(frozenset())

    def plans(self, prices: int = 11) -> list[Plan]:
        """From the cheapest to the most accurate."""
        found = {self.start.raised: self.start}

        def best_at(price: float, layer_price: float) -> Plan:
            raised = self._cut(price, layer_price)
            if raised not in found:
                found[raised] = self.evaluate(raised)
            return found[raised]

        for share in np.geomspace(*_PRICE_SPAN, prices) if self.start.noise else ():
            for layer_price in _LAYER_PRICES:
                plan = best_at(share * self.start.noise, layer_price)
                if 0 < plan.noise < self.start.noise / 4:  # one tensor swamped the rest: judge them by what is left
                    plan = best_at(share * plan.noise, layer_price)
                if not plan.layers:  # so dearer layers would change nothing
                    break
        everything = frozenset(self.raised_to)
        found[everything] = self.evaluate(everything)
        return sorted(found.values(), key=lambda plan: (plan.slowdown, plan.noise))

    def evaluate(self, raised: frozenset[Node]) -> Plan:
        noise = self.floor + sum(s.noise for s in self.signals if not raised.issuperset(s.nodes))
        noise += sum(value for node, value in self.own_noise.items() if not self._silenced(node, raised))
        time = sum(extra for node, extra in self.extra.items() if node in raised)
        for tensor, nodes in (border for border in self.borders if not raised.isdisjoint(border[1])):
            now, then = ({self._is_low(node, chosen) for node in nodes} for chosen in (raised, frozenset[Node]()))
            time += (len(now) - len(then)) * conversion_cost(tensor.typical_size, self.context)
        floats = sum(
            size for node, size in self.sizes.items() if node in raised and self.raised_to[node] is Precision.FLOAT
        )
        return Plan(raised, noise, time / self.time, floats / max(sum(self.sizes.values()), 1))

    def _higher_precision(self, node: Node) -> Precision | None:
        if node.locked or node.precision is Precision.FLOAT:
            return None
        may_float = not objection_to(node, Precision.FLOAT, self.context)
        if self.to_float and may_float:
            return Precision.FLOAT
        if node.precision is not Precision.INT8:
            return None
        higher = above_int8(node, self.context)
        if higher is not Precision.DYNAMIC or not may_float:
            return higher
        small = ops.is_depthwise(node) or node.inputs[1].typical_size <= self.tiny
        return Precision.FLOAT if small else higher

    def _own_noise(self, node: Node) -> float:
        constant = constant_noise(node, LEVELS[node.precision]) if node.precision.static else 0.0
        if not ops.has_weights(node):
            return constant
        weights = node.rounding.noise if node.rounding else weight_noise(node, self.context)
        return weights * (_WITH_DYNAMIC_INPUTS if node.precision is Precision.DYNAMIC else 1)

    def _silenced(self, node: Node, raised: frozenset[Node]) -> bool:
        return node in raised and (self.raised_to[node] is Precision.FLOAT or not ops.has_weights(node))

    def _around(self, tensor: Tensor) -> list[Node | Outside]:
        """What writes and reads a tensor."""
        nodes: list[Node | Outside] = [n for n in tensor.neighbours if ops.holds_reals(n)]
        return [*nodes, Outside.FLOAT if tensor.storage is None else Outside.INTEGER] if tensor.is_graph_io else nodes

    def _is_low(self, node: Node | Outside, raised: frozenset[Node]) -> bool:
        if isinstance(node, Outside):
            return node is Outside.INTEGER
        low = node.precision is Precision.INT8 or (node.precision.static and node in self.raised_to)
        return low and node not in raised

    def _signals(self) -> tuple[list[Signal], float]:
        """The noise that a plan can remove, and the sum of what none can."""
        signals, floor = [], 0.0
        copies: dict[Tensor, list[Tensor]] = {}
        root: dict[Tensor, Tensor] = {}
        for tensor in self.graph.values():
            source = copied_from(tensor)
            root[tensor] = root[source] if source and tensor.inputs[0].precision is Precision.INT8 else tensor
            copies.setdefault(root[tensor], []).append(tensor)
        for tensor, same in copies.items():
            around = list(
                dict.fromkeys(node for each in same for node in self._around(each) if self._is_low(node, frozenset()))
            )
            if tensor.sensitivity is None:
                continue
            noise, in_int16 = (rounding_noise(tensor.sensitivity, step_of(tensor, n)) for n in LEVELS.values())
            if all(isinstance(node, Node) and node.precision is Precision.INT16 for node in around):
                noise = in_int16
            if not around:
                floor += noise * any(node.precision.static for node in tensor.neighbours)
                continue
            nodes = tuple(node for node in around if isinstance(node, Node) and node in self.raised_to)
            requantized = any(self.raised_to[n] is Precision.DYNAMIC and n.inputs[0] in same for n in nodes)
            left = 1.0 if len(nodes) < len(around) else _LEFT_BY_DYNAMIC_SCALES if requantized else 0.0
            if noise and any(self.raised_to[node] is Precision.INT16 for node in nodes):
                left = max(left, in_int16 / noise)
            floor += left * noise
            if left < 1:
                signals.append(Signal(tensor, nodes, (1 - left) * noise))
        return signals, floor

    def _cut(self, price: float, layer_price: float) -> frozenset[Node]:
        """Raised nodes are those on the source's side."""
        cuts, (fixed, noises, layers) = self._network
        side = cuts.source_side(fixed + noises / price - layers * layer_price)
        return frozenset(itertools.compress(self.raised_to, side))

    @cached_property
    def _network(self) -> tuple[Cuts, Array]:
        """The vertices are the nodes that may be raised, then the signals. Each has a time, a noise and a layer."""
        numbers: dict[Node | Outside, int] = {node: number for number, node in enumerate(self.raised_to)}
        pulls, arcs = np.zeros((3, len(numbers) + len(self.signals))), []
        for number, node in enumerate(self.raised_to):
            saving = self.own_noise[node] if self._silenced(node, frozenset([node])) else 0.0
            cost = max(self.extra[node], self.extra[node] / 4) / self.time + _LEAST_COST
            pulls[:, number] = -cost, saving, ops.is_heavy(node)
        for number, signal in enumerate(self.signals, len(numbers)):
            pulls[1, number] = signal.noise
            arcs += [(number, numbers[node], _CERTAIN) for node in signal.nodes]
        for tensor, (first, *others) in self.borders:
            cost = conversion_cost(tensor.typical_size, self.context) / self.time / len(others) ** 0.5
            for one, other in (pair for each in others for pair in ((first, each), (each, first))):
                if one in numbers and other in numbers:
                    arcs.append((numbers[one], numbers[other], cost))
                elif one in numbers:
                    pulls[0, numbers[one]] += -cost if self._is_low(other, frozenset()) else cost
        return Cuts(arcs), pulls
