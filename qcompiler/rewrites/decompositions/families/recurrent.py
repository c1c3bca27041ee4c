"""LSTM, GRU and RNN, as a Loop over time. The inputs of all steps are projected at once, before it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.families.attention import positions
from qcompiler.rewrites.decompositions.families.control_flow import loop
from qcompiler.rewrites.decompositions.families.products import dense
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.support.errors import Unsupported

_USUAL_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# Each activation, with the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, dict[str, float]] = {
    **{name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "ThresholdedRelu": {"alpha": 1.0},
}


@dataclass(frozen=True)
class _Activation:
    op: str
    attrs: dict[str, Any]

    def __call__(self, b: Builder, x: Tensor, clip: float | None = None) -> Tensor:
        x = b.Clip(x, -clip, clip) if clip else x
        if self.op == "Affine":
            return b.Add(b.Mul(x, self.attrs["alpha"]), self.attrs["beta"])
        if self.op == "ScaledTanh":
            return b.Mul(b.Tanh(b.Mul(x, self.attrs["beta"])), self.attrs["alpha"])
        return b.op(self.op, [x], self.attrs)[0]


def _activations(node: Node) -> Iterator[_Activation]:
    """Those of each direction in turn. Each takes the next alpha and beta only if it has such a parameter."""
    given = {name: iter(node.attr(f"activation_{name}") or ()) for name in ("alpha", "beta")}
    known = {op.lower(): op for op in _ACTIVATIONS}
    for name in node.attrs.get("activations") or _USUAL_ACTIVATIONS[node.op] * 2:
        if (op := known.get(name.lower())) is None:
            raise Unsupported(f"'{name}' is not an activation that {node.op} has")
        yield _Activation(op, {key: next(given[key], default) for key, default in _ACTIVATIONS[op].items()})


@dataclass(frozen=True)
class _Cell:
    """One direction. Its methods take a step's projected input and the state, and give the next state."""

    node: Node
    weights: Tensor
    bias: Tensor | None  # of the recurrent product, where it cannot be added to the input's
    peepholes: Tensor | None
    activations: list[_Activation]

    def gate(self, b: Builder, which: int, x: Tensor) -> Tensor:
        return self.activations[which](b, x, self.node.attr("clip"))

    def rnn(self, b: Builder, x: Tensor, hidden: Tensor) -> list[Tensor]:
        return [self.gate(b, 0, b.Add(x, dense(b, hidden, self.weights)))]

    def gru(self, b: Builder, x: Tensor, hidden: Tensor) -> list[Tensor]:
        size = self.weights.extent(1)
        gate_inputs, candidate_input = b.split(x, [2 * size, size], 1)
        if self.node.attr("linear_before_reset"):
            for_gates, for_candidate = b.split(dense(b, hidden, self.weights, self.bias), [2 * size, size], 1)
            update, reset = b.split(self.gate(b, 0, b.Add(gate_inputs, for_gates)), [size, size], 1)
            recalled = b.Mul(reset, for_candidate)
        else:
            for_gates = dense(b, hidden, b.slice(self.weights, 0, 0, 2 * size))
            update, reset = b.split(self.gate(b, 0, b.Add(gate_inputs, for_gates)), [size, size], 1)
            recalled = dense(b, b.Mul(reset, hidden), b.slice(self.weights, 0, 2 * size))
        candidate = self.gate(b, 1, b.Add(candidate_input, recalled))
        return [b.Add(candidate, b.Mul(update, b.Sub(hidden, candidate)))]

    def lstm(self, b: Builder, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        size = self.weights.extent(1)
        sums = b.split(b.Add(x, dense(b, hidden, self.weights)), [size] * 4, 1)  # input, output, forget, candidate

        def peeking(which: int, seen: Tensor) -> Tensor:
            peephole = self.peepholes and b.slice(self.peepholes, 0, which * size, (which + 1) * size)
            return self.gate(b, 0, b.Add(sums[which], b.Mul(seen, peephole)) if peephole else sums[which])

        admit = peeking(0, cell)
        keep = b.Sub(1.0, admit) if self.node.attr("input_forget") else peeking(2, cell)
        cell = b.Add(b.Mul(keep, cell), b.Mul(admit, self.gate(b, 1, sums[3])))
        return [b.Mul(peeking(1, cell), self.activations[2](b, cell)), cell]


@decomposes(*_USUAL_ACTIVATIONS, fragile=True)
def recurrent(b: Builder, node: Node) -> Replacement:
    batch_first, activations = node.attr("layout"), _activations(node)
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[node.attr("direction")]
    x = b.move_axis(node.inputs[0], batch_first, 0)
    runs = [
        _direction(b, node, x, index, reverse, [next(activations) for _ in _USUAL_ACTIVATIONS[node.op]])
        for index, reverse in enumerate(backward)
    ]
    *states, sequence = (b.concat([b.Unsqueeze(y, [-3]) for y in results], -3) for results in zip(*runs))
    return [b.move_axis(y, -2, 0) if batch_first else y for y in (sequence, *states)]


def _direction(
    b: Builder, node: Node, x: Tensor, index: int, reverse: bool, activations: list[_Activation]
) -> list[Tensor]:
    """The last state, then the hidden state of every step."""

    def own(position: int, axis: int = 0) -> Tensor | None:
        both = node.input(position)
        return both and b.Gather(both, index, axis=axis)

    weights, recurrence = (b.Gather(both, index) for both in node.inputs[1:3])
    bias, late_bias = _biases(b, node, own(3))
    cell = _Cell(node, recurrence, late_bias, own(7), activations)
    advances: dict[str, Callable[..., list[Tensor]]] = {"RNN": cell.rnn, "GRU": cell.gru, "LSTM": cell.lstm}
    projected, running = dense(b, x, weights, bias), _running(b, node, x)
    zeros = b.Expand(np.float32(0), b.vector([b.size(x, 1), recurrence.extent(1)]))
    initial = [own(position, node.attr("layout")) or zeros for position in ((5, 6) if node.op == "LSTM" else (5,))]
    steps = b.scalar(b.size(x, 0))
    last = b.Sub(steps, 1)

    def step(inner: Builder, number: Tensor, proceed: Tensor, state: list[Tensor]) -> list[Tensor]:
        time = inner.Sub(last, number) if reverse else number
        following = advances[node.op](inner, inner.Gather(projected, time), *state)
        if running:
            following = [inner.Where(inner.Gather(running, time), new, old) for new, old in zip(following, state)]
        return [proceed, *following, following[0]]

    *states, sequence = loop(b, steps, None, initial, step)
    sequence = b.slice(sequence, 0, -1, None, -1) if reverse else sequence
    if running:
        return [*(b.Where(b.Gather(running, 0), y, 0.0) for y in states), b.Where(running, sequence, 0.0)]
    return [*states, sequence]


def _biases(b: Builder, node: Node, both: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    """What to add to the input's product, and what to the recurrent one."""
    if both is None:
        return None, None
    early, late = b.split(both, [both.extent(0) // 2] * 2, 0)
    return (early, late) if node.attr("linear_before_reset") else (b.Add(early, late), None)


def _running(b: Builder, node: Node, x: Tensor) -> Tensor | None:
    """[time, batch, 1]: whether each sequence lasts to each step. None if all last to the end."""
    lengths = node.input(4)
    if lengths is None or (lengths.value is not None and set(lengths.ints) == {x.dims[0]}):
        return None
    times = b.reshape(positions(b, b.size(x, 0)), [-1, 1, 1])
    return b.Less(times, b.reshape(b.cast(lengths, np.int64), [-1, 1]))
