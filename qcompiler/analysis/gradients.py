"""One backward sweep tells how much an error in every tensor moves the outputs.

The outputs are seeded with random signs, each part scaled by its own power. The mean square of the gradient on an
element is then what a unit of squared error there adds to the sum of the parts' noise-to-signal ratios.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qcompiler.analysis.derivatives import DERIVATIVES
from qcompiler.analysis.statistics import stream
from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph, Node, Tensor
from qcompiler.ir.exporter import export
from qcompiler.ir.scored import Scored
from qcompiler.scoring.variation import Baseline, Moments, as_viewed
from qcompiler.support.errors import Unsupported

Values = dict[Tensor, Array]


class Tracer:
    """Runs a float graph for all its tensors, forward on ONNX Runtime and backward in numpy."""

    def __init__(self, graph: Graph, guessed: bool = False) -> None:
        scored = graph.scored
        self.graph, self.rng = graph, np.random.default_rng(0)
        self.tensors = [tensor for tensor in graph.values() if tensor.value is None and tensor.name]
        outputs = {t: replace(scored[t.name], trusts_variation=not guessed) for t in graph.outputs if t.name in scored}
        self.scored = [(tensor, view) for tensor, each in outputs.items() if tensor.is_float for view in each.views]
        self.session = export(graph, self.tensors).session(optimize=False)
        self.amplitudes: dict[Scored, Array] = {}

    def forward(self, samples: Iterable[Feeds]) -> Iterator[Values]:
        return (dict(zip(self.tensors, results)) for results in stream(self.session, self.graph, samples))

    def weigh_outputs(self, samples: Iterable[Feeds]) -> None:
        """Measure the power of what varies in each kind of column of each output, which `backward` needs."""
        moments, runs = {scored: Moments(scored) for _, scored in self.scored}, 0
        for values in self.forward(samples):
            runs += 1
            for tensor, scored in self.scored:
                moments[scored].add(values[tensor])
        for tensor, scored in self.scored:
            views, baseline = sum(other is tensor for other, _ in self.scored), Baseline.of(moments[scored])
            energy = moments[scored].energy_about(baseline.centres)
            self.amplitudes[scored] = np.zeros(len(energy), np.float32)
            for columns in baseline.kinds:
                total = energy[columns].sum() / runs * views
                self.amplitudes[scored][columns] = total**-0.5 if total > 1e-30 else 0

    def backward(self, values: Values) -> Iterator[tuple[Tensor, Array]]:
        """Each activation that reaches an output, with its gradient, from the last to the first."""
        gradients: Values = {}
        for tensor, scored in self.scored:
            seed = as_viewed(scored, self._signs(values[tensor]) * self.amplitudes[scored][scored.labels])
            gradients[tensor] = gradients.get(tensor, 0) + seed
        for node in reversed(self.graph.nodes):
            given = {tensor: gradients.pop(tensor) for tensor in node.outputs if tensor in gradients}
            if not given:
                continue
            yield from given.items()
            with np.errstate(all="ignore"):
                for tensor, gradient in zip(node.inputs, self._through(node, given, values)):
                    if gradient is not None and tensor.is_activation:
                        gradient = _finite(gradient)
                        gradients[tensor] = gradients[tensor] + gradient if tensor in gradients else gradient
        yield from gradients.items()

    def _through(self, node: Node, given: Values, values: Values) -> list[Array | None]:
        if node.op == "Split":
            parts = [given.get(tensor, np.zeros_like(values[tensor])) for tensor in node.outputs]
            return [np.concatenate(parts, node.attr("axis"))]
        if node.op in DERIVATIVES and node.output in given:
            inputs = [values.get(tensor, tensor.value) for tensor in node.inputs]
            with suppress(Unsupported, ValueError, IndexError):  # a form that the derivative was not written for
                found = list(DERIVATIVES[node.op](node, given[node.output], values[node.output], *inputs))
                return [
                    g if g is None or not t.is_activation else _unbroadcast(g, values[t].shape)
                    for t, g in zip(node.inputs, found)
                ]
        # With no derivative, assume that the op passes a tensor's noise-to-signal ratio on unchanged.
        effect = sum(_energy(g) * _energy(values[t]) / max(g.size, 1) for t, g in given.items())
        powers = [_energy(values[t]) if t.is_activation else 0 for t in node.inputs]
        return [
            self._signs(values[t]) * np.float32(np.sqrt(effect / p)) if p else None for t, p in zip(node.inputs, powers)
        ]

    def _signs(self, like: Array) -> Array:
        return np.asarray(self.rng.integers(0, 2, like.shape, np.int8) * np.float32(2) - 1)


def _energy(values: Array) -> float:
    return float(np.square(_finite(values)).sum())


def _finite(values: Array) -> Array:
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)


def _unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    if gradient.shape != shape:
        extra = gradient.ndim - len(shape)
        axes = (*range(extra), *(extra + axis for axis, size in enumerate(shape) if size == 1))
        gradient = gradient.sum(axes).reshape(shape)
    return np.asarray(gradient, np.float32)
