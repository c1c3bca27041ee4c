"""The covariance of what each layer multiplies its weights by."""

import math
from collections.abc import Sequence

import numpy as np

from qcompiler._pass_manager import Context
from qcompiler.calibration.dataset import Samples
from qcompiler.calibration.gradients import Tracer
from qcompiler.calibration.patches import patches
from qcompiler.calibration.statistics import stream
from qcompiler.ir import Array, Builder, Graph, Node, ops
from qcompiler.ir.exporter import export
from qcompiler.passes.canonicalize.affine import as_rows

_WIDEST = 1152  # a longer row is cut into pieces that are rounded apart; more costs time and overfits
_PATCHES = 8192


class Moments:
    """Sums over patches, for each of a layer's independent problems: its groups, times the pieces of each row."""

    def __init__(self, node: Node) -> None:
        groups, _, inputs, taps = as_rows(node).shape
        self.pieces = next(
            n for n in range(1, inputs + 1) if inputs % n == 0 and (inputs // n * taps <= _WIDEST or n == inputs)
        )
        self.shape = groups * self.pieces, inputs // self.pieces * taps
        self.origin = np.repeat(node.channels.mean if node.channels else np.zeros(groups * inputs), taps).astype(
            np.float32
        )
        self.count, self.weight = 0, 0.0
        self.total = np.zeros(self.shape, np.float32)
        self.products = np.zeros((*self.shape, self.shape[1]), np.float32)

    def add(self, columns: Array, weights: Array | None = None) -> None:
        # Near the mean, float32 sums keep their digits.
        centred = (columns - self.origin[:, None]).reshape(*self.shape, -1)
        weights = np.ones(columns.shape[1], np.float32) if weights is None else weights
        self.total += centred @ weights
        centred *= np.sqrt(weights)
        self.products += centred @ centred.swapaxes(1, 2)
        self.count, self.weight = self.count + columns.shape[1], self.weight + float(weights.sum())

    @property
    def mean(self) -> Array:
        return np.asarray(self.total / self.weight + self.origin.reshape(self.shape))

    @property
    def covariance(self) -> Array:
        offset = self.total / self.weight
        return np.asarray(self.products / self.weight - offset[:, :, None] * offset[:, None, :])


def gather_moments(
    graph: Graph, context: Context, layers: Sequence[Node], samples: Samples, weighted: bool
) -> dict[Node, Moments]:
    """With `weighted`, a patch counts by how much the outputs depend on its position, so padding tokens do not."""
    readers: dict[object, list[Node]] = {}
    for node in layers:
        readers.setdefault(node.inputs[0] if node.op == "Linear" and not weighted else node, []).append(node)
    moments = {nodes[0]: Moments(nodes[0]) for nodes in readers.values()}
    rng, quota = np.random.default_rng(0), math.ceil(_PATCHES / len(samples))
    feeds = context.progress.track("covariances", context.data.feeds(samples), len(samples))

    def add(node: Node, x: Array, shape: tuple[int, ...], importance: Array | None = None) -> None:
        places = math.prod(shape) // shape[ops.channel_axis(node)]
        most = quota * (4 if moments[node].shape[1] <= 64 else 1)
        if importance is not None and places > most and importance.sum() > 0:
            chosen = np.sort(rng.choice(places, most, p=importance / importance.sum()))
            importance = np.full(most, importance.sum() / most)
        else:
            chosen = np.sort(rng.choice(places, most, replace=False)) if places > most else np.arange(places)
        if places:
            moments[node].add(
                patches(node, x, shape, chosen),
                None if importance is None else importance[: len(chosen)].astype(np.float32),
            )

    if weighted:
        tracer = Tracer(graph, context.judge.scored)
        tracer.weigh_outputs(context.data.feeds(samples.spread(4)))
        for values in tracer.forward(feeds):
            for tensor, gradient in tracer.backward(values):
                for node in (layer for layer in tensor.inputs if layer in moments):
                    importance = np.square(gradient, dtype=np.float64).sum(ops.channel_axis(node)).ravel()
                    if importance.any():
                        add(node, values[node.inputs[0]], gradient.shape, np.sqrt(importance / importance.mean()))
    else:
        probe = graph.copy()
        twins, b = dict(zip(graph.values(), probe.values())), Builder(probe)
        wanted = [tensor for node in moments for tensor in (twins[node.inputs[0]], b.Shape(twins[node.output]))]
        probe.nodes += b.nodes
        unique = list(dict.fromkeys(wanted))
        for results in stream(export(probe, unique).session(), graph, feeds):
            found = dict(zip(unique, results))
            for node, x, shape in zip(moments, wanted[::2], wanted[1::2]):
                add(node, found[x], tuple(found[shape].tolist()))
    return {node: moments[nodes[0]] for nodes in readers.values() for node in nodes if moments[nodes[0]].weight > 0}
