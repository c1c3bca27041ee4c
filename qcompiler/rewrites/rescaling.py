"""Holding tensors times a power of two, so that each lies within float16's range.

Most ops hand such a factor on, and a constant operand can take it off again for nothing. One forward sweep gives each
tensor its exponent, and adds a Mul only where an op needs another one than its operand has.
"""

import math
from collections.abc import Mapping

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Tensor, ops
from qcompiler.ir.annotations import Range
from qcompiler.ir.rewriting import prune

LARGEST, LEAST_NORMAL, _LEAST = 65504.0, 2.0**-14, 2.0**-24
# Peaks within these bounds are left alone. The others are brought to a level that leaves room for unseen data.
_HIGH, _LOW = 2.0**14, 2.0**-8
_LOWERED, _RAISED = 2.0**11, 2.0**-4
_LONGEST_STEP = 14  # of one Mul, whose factor is a float16 too

_BOUNDING = ops.COMPARISONS | {"Clip", "Max", "Min"}  # a constant beyond the other operand's range may be any such
# With one factor on all their data, the result has that factor, or none at all.
_HOMOGENEOUS = {
    *ops.MOVEMENTS,
    *_BOUNDING,
    *("Abs", "Add", "ArgMax", "ArgMin", "AveragePool", "CumSum", "LeakyRelu", "MaxPool", "Mod", "Neg", "PRelu"),
    *("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Relu", "Resize", "ScatterND", "Sub", "TopK", "Where"),
}
_PRODUCTS = {"Div", "MatMul", "Mul", *ops.OUTPUT_CHANNEL_AXIS}
_POWERS = {"Reciprocal": -1.0, "Rsqrt": -0.5, "Sqrt": 0.5}
_SATURATING = {"Exp", "Sigmoid", "Tanh"}


class Rescaling:
    """`ranges` has the finite values of each float activation. If they are `guessed`, real ones may be far larger."""

    def __init__(self, graph: Graph, ranges: Mapping[Tensor, Range], guessed: bool) -> None:
        self.graph, self.peaks = graph, {tensor: each.peak for tensor, each in ranges.items()}
        self.floors, self.guessed = _floors(graph, ranges), guessed
        self.faint: dict[Tensor, Node] = {}  # the operands of steep ops that still fall below the normal numbers
        self.exponents: dict[Tensor, int] = {}  # a tensor holds its value times two to this power
        self.rescaled: list[Node] = []
        self.stuck: dict[Tensor, Node] = {}  # tensors that must hold their own value, with the node that needs that
        self._copies: dict[tuple[Tensor, int], Tensor] = {}

    def run(self) -> None:
        nodes: list[Node] = []
        for node in self.graph.nodes:
            wanted, exponent = self._plan(node)
            if (steep := _steep_operand(node)) and steep in self.floors:
                held = wanted[node.inputs.index(steep)]
                self.faint |= {steep: node} if self.floors[steep] * 2.0**held < LEAST_NORMAL else {}
            b = Builder(self.graph, node)
            for position, each in wanted.items():
                node.inputs[position] = self._operand(b, node, node.inputs[position], each)
            if node.op == "Exp" and exponent:
                node.inputs[0] = b.Add(node.inputs[0], exponent * math.log(2))
            b.nodes.append(node)
            self._finish(b, node, exponent)
            nodes += b.nodes
        self.graph.nodes = nodes
        prune(self.graph)

    def peak(self, tensor: Tensor) -> float:
        if tensor not in self.peaks:
            sizes = np.abs(tensor.array)
            self.peaks[tensor] = float(sizes.max(initial=0, where=np.isfinite(sizes)))
        return self.peaks[tensor]

    def _plan(self, node: Node) -> tuple[dict[int, int], int]:
        """The exponent of each float operand by position, and that of the result."""
        if node.op in _HOMOGENEOUS and ops.data_inputs(node):
            return self._plan_homogeneous(node)
        if node.op in _PRODUCTS and node.output.is_float:
            return self._plan_product(node)
        if node.op in _POWERS:
            held, power = self.exponents.get(node.inputs[0], 0), _POWERS[node.op]
            needed = self._settled(node.output, round(held * power)) / power
            held = 2 * (min(round(needed), self._room(node.inputs[0])) // 2)
            return {0: held}, round(held * power)
        floats = {position: tensor for position, tensor in enumerate(node.inputs) if tensor.name and tensor.is_float}
        if node.op in ("Log", "Sign"):
            return {0: self.exponents.get(node.inputs[0], 0)}, 0
        if node.op == "Exp":
            return {0: 0}, min(_in_band(self.peak(node.output), 0), 0)
        unscaled = [*node.outputs, *(() if node.op in _SATURATING else floats.values())]
        self.stuck |= {tensor: node for tensor in unscaled if tensor.is_float and tensor not in self.stuck}
        return dict.fromkeys(floats, 0), 0

    def _plan_homogeneous(self, node: Node) -> tuple[dict[int, int], int]:
        floats = [position for position, tensor in enumerate(node.inputs) if tensor.name and tensor.is_float]
        positions = [0] if node.op in ("PRelu", "Resize") else floats
        operands = [node.inputs[position] for position in positions]
        varying = [tensor for tensor in operands if tensor.value is None]
        held = [*(varying if node.op in _BOUNDING else operands), *(t for t in node.outputs if t.is_float)]
        peak, exponent = max(map(self.peak, held)), self.exponents.get(max(varying or operands, key=self.peak), 0)
        if not varying or (peak * 2.0**exponent > _HIGH and node.op not in ops.REARRANGEMENTS):
            exponent = _in_band(peak, exponent)  # there is no raising here: what has vanished is gone
        return dict.fromkeys(positions, exponent), exponent

    def _plan_product(self, node: Node) -> tuple[dict[int, int], int]:
        operands, signs = node.inputs[:2], (1, -1 if node.op == "Div" else 1)
        wanted = [self.exponents.get(tensor, 0) for tensor in operands]
        natural, peak = wanted[0] + signs[1] * wanted[1], self.peak(node.output)
        change = self._settled(node.output, natural) - natural
        constant = next((position for position, tensor in enumerate(operands) if tensor.value is not None), None)
        if constant is not None:
            free = signs[constant] * (self._settled(node.output, 0) - natural)
            fitting = _nearest_fit(self.peak(operands[constant]), free)
            overflows = peak * 2.0 ** (natural + signs[constant] * fitting) > _HIGH
            wanted[constant] = free if overflows else fitting
        elif change and operands[0] is operands[1] and node.op != "Div":
            wanted = [min(wanted[0] + change // 2, self._room(operands[0]))] * 2
        elif change:
            levels = [self.peak(tensor) * 2.0**exponent for tensor, exponent in zip(operands, wanted)]
            position = 0 if node.op == "Div" else levels.index(max(levels) if change < 0 else min(levels))
            wanted[position] = min(wanted[position] + change, self._room(operands[position]))
        exponent = wanted[0] + signs[1] * wanted[1]
        return dict(enumerate([*wanted, *([exponent] if node.input(2) else [])])), exponent

    def _settled(self, tensor: Tensor, preferred: int) -> int:
        """An exponent that keeps its peak in the band, and as far as that allows, its floor a normal number."""
        peak, floor = self.peak(tensor), self.floors.get(tensor, np.inf)
        exponent = _in_band(peak, preferred)
        if peak and floor * 2.0**exponent < 4 * LEAST_NORMAL:
            exponent = max(exponent, math.floor(min(math.log2(_LOW / floor), math.log2(_LOWERED / peak))))
        return min(exponent, max(preferred, 0)) if self.guessed else exponent

    def _room(self, tensor: Tensor) -> int:
        """The highest exponent that it can take."""
        fitting = math.floor(math.log2(_HIGH / max(self.peak(tensor), 2.0**-100)))
        return max(fitting, self.exponents.get(tensor, 0))

    def _operand(self, b: Builder, node: Node, tensor: Tensor, exponent: int) -> Tensor:
        if tensor.value is not None:
            return self._constant(b, node, tensor, exponent)
        held = self.exponents.get(tensor, 0)
        if node.op in _SATURATING and self.peak(tensor) > LARGEST:
            bound = _HIGH * 2.0**held
            return _shifted(b, b.Clip(tensor, -bound, bound), -held)
        if exponent != held and (tensor, exponent) not in self._copies:
            self._copies[tensor, exponent] = copy = _shifted(b, tensor, exponent - held)
            self.exponents[copy] = exponent
        return self._copies.get((tensor, exponent), tensor)

    def _constant(self, b: Builder, node: Node, tensor: Tensor, exponent: int) -> Tensor:
        with np.errstate(over="ignore"):
            value = np.ldexp(tensor.array, exponent) if exponent else tensor.array
        if node.op in _BOUNDING:
            value = np.where(np.isfinite(tensor.array), np.clip(value, -LARGEST, LARGEST), value)
        if node.op in ("Add", "Clip", "Max") and value.size == 1 and 0 < value.item() < _LEAST:
            value = np.full_like(value, _LEAST)  # an epsilon, which keeps a divisor from zero
        unchanged = value is tensor.array or (not exponent and np.array_equal(value, tensor.array, equal_nan=True))
        return tensor if unchanged else b.const(value, np.float32)

    def _finish(self, b: Builder, node: Node, exponent: int) -> None:
        """Record the results' exponent. An output of the graph gets its own value back, and so does a logarithm."""
        if node.op == "Log" and (held := self.exponents.get(node.inputs[0], 0)):
            b.Sub(_detached(b, node, 0, result := node.output), held * math.log(2))
            b.nodes[-1].outputs[0] = result
        self.rescaled += [node] * bool(exponent)
        for position, result in enumerate(list(node.outputs)):
            if result.is_float and result.exported:
                self.stuck.setdefault(result, node)
                if exponent:
                    inner = _detached(b, node, position, result)
                    _shifted(b, inner, -exponent)
                    b.nodes[-1].outputs[0] = result
            elif result.is_float:
                self.exponents[result] = exponent


def _steep_operand(node: Node) -> Tensor | None:
    """The operand whose smallest values count most."""
    steep = node.op in ("Div", "Log", "Reciprocal", "Rsqrt") and node.output.is_float
    return node.inputs[node.op == "Div"] if steep else None


def _floors(graph: Graph, ranges: Mapping[Tensor, Range]) -> dict[Tensor, float]:
    """The least value that counts, in each positive operand of a steep op and in what is summed to make one."""
    floors: dict[Tensor, float] = {}
    for node in reversed(graph.nodes):
        floor = floors.get(node.output, np.inf)
        needs = dict.fromkeys(ops.data_inputs(node), floor) if node.op in _HOMOGENEOUS else {}
        needs |= {node.inputs[0]: floor**2} if node.op == "Sqrt" else {}
        if (x := _steep_operand(node)) and x in ranges and ranges[x].low > 0:
            needs[x] = ranges[x].low
        floors |= {t: min(least, floors.get(t, np.inf)) for t, least in needs.items() if t.is_activation}
    return floors


def _detached(b: Builder, node: Node, position: int, result: Tensor) -> Tensor:
    """A new tensor that the node writes in place of this result."""
    node.outputs[position] = Tensor(b.fresh("scaled"), result.dtype, result.shape)
    return node.outputs[position]


def _in_band(peak: float, preferred: int) -> int:
    level = peak * 2.0**preferred
    if not peak or _LOW <= level <= _HIGH:
        return preferred
    return math.floor(math.log2((_LOWERED if level > _HIGH else _RAISED) / peak))


def _nearest_fit(peak: float, preferred: int) -> int:
    """For a constant, which needs no room."""
    if not peak:
        return preferred
    return min(max(preferred, math.ceil(math.log2(_LOW / 4 / peak))), math.floor(math.log2(LARGEST / peak)))


def _shifted(b: Builder, x: Tensor, exponent: int) -> Tensor:
    while exponent:
        step = max(-_LONGEST_STEP, min(exponent, _LONGEST_STEP))
        x, exponent = b.Mul(x, 2.0**step), exponent - step
    return x
