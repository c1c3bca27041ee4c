"""One backward sweep tells how much an error in every tensor moves the outputs.

The outputs are seeded with random signs, each element scaled by its weight. The mean square of the gradient on an
element is then what a unit of squared error there adds to the sum of the parts' noise-to-signal ratios.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from qcompiler.analysis.derivatives import DERIVATIVES, unbroadcast
from qcompiler.analysis.output_weights import OutputWeights, Stakes
from qcompiler.analysis.statistics import stream
from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph, Node, Tensor
from qcompiler.ir.exporter import export
from qcompiler.scoring.variation import as_viewed
from qcompiler.support.errors import Unsupported

Values = dict[Tensor, Array]


class Tracer:
    """Runs a float graph for all its tensors, forward on ONNX Runtime and backward in numpy."""

    def __init__(self, graph: Graph, guessed: bool = False, stakes: Stakes | None = None) -> None:
        self.graph, self.guessed, self.stakes, self.rng = graph, guessed, stakes, np.random.default_rng(0)
        self.tensors = [tensor for tensor in graph.values() if tensor.value is None and tensor.name]
        self.session = export(graph, self.tensors).session(optimize=False)

    def forward(self, samples: Iterable[Feeds]) -> Iterator[Values]:
        return (dict(zip(self.tensors, results)) for results in stream(self.session, self.graph, samples))

    def weigh_outputs(self, samples: Iterable[Feeds]) -> None:
        """Measure what varies in the outputs, which `backward` needs."""
        self.weights = OutputWeights(self.graph, map(self._outputs, self.forward(samples)), self.guessed, self.stakes)

    def _outputs(self, values: Values) -> Feeds:
        return {tensor.name: values[tensor] for tensor in self.graph.outputs}

    def backward(self, values: Values, inputs: Feeds | None = None) -> Iterator[tuple[Tensor, Array]]:
        """Each activation that reaches an output, with its gradient, from the last to the first.

        A task's stakes need the `inputs`, as the source takes them.
        """
        gradients: Values = {}
        outputs = {tensor.name: tensor for tensor in self.graph.outputs}
        for each in self.weights.on(self._outputs(values), inputs):
            tensor = outputs[each.view.name]
            seed = as_viewed(each.view, self._signs(values[tensor]) * each.factors)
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
                    g if g is None or not t.is_activation else unbroadcast(g, values[t].shape)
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
