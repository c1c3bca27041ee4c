"""The covariance of what each layer multiplies its weights by."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qcompiler.analysis.gradients import Tracer
from qcompiler.analysis.patches import patches
from qcompiler.analysis.statistics import stream
from qcompiler.data.dataset import Dataset
from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph, Node, ops
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import probe_copy
from qcompiler.rewrites.weight_rows import as_rows
from qcompiler.support.progress import Progress

_WIDEST = 1152  # a longer row is cut into pieces that are rounded apart; more costs time and overfits
_MOST_PRODUCTS = 6 << 20  # in all of a layer's covariances, so a very long row gets shorter pieces
_PATCHES = 8192
_SMALL = 128  # inputs in a whole patch; such a layer can afford more patches
_MOST_SAMPLES = 64
_BATCH = 512  # patches that wait for one large product, which is far faster than many small ones

# A layer, its input, its output's shape, and how much each output position counts if they differ
Sighting = tuple[Node, Array, tuple[int, ...], Array | None]


class Moments:
    """Sums over patches, for each of a layer's independent problems: its groups, times the pieces of each row."""

    def __init__(self, node: Node) -> None:
        groups, _, inputs, taps = as_rows(node).shape
        widest = min(_WIDEST, _MOST_PRODUCTS // (groups * inputs * taps))
        self.pieces = next((n for n in range(1, inputs) if inputs % n == 0 and inputs // n * taps <= widest), inputs)
        self.shape = groups * self.pieces, inputs // self.pieces * taps
        assert node.channels is not None
        # Sums are taken about the mean, where float32 keeps its digits.
        self._origin = np.repeat(node.channels.mean, taps).astype(np.float32).reshape(*self.shape, 1)
        self.count, self.weight = 0, 0.0
        self._total = np.zeros(self.shape, np.float32)
        self._products = np.zeros((*self.shape, self.shape[1]), np.float32)
        self._waiting: list[Array] = []

    @np.errstate(over="ignore", invalid="ignore")  # a layer whose sums overflow is rounded to nearest
    def add(self, columns: Array, weights: Array) -> None:
        centred = columns.reshape(*self.shape, -1) - self._origin
        self._total += centred @ weights
        centred *= np.sqrt(weights)
        self._waiting.append(centred)
        self.count, self.weight = self.count + len(weights), self.weight + float(weights.sum())
        if sum(block.shape[-1] for block in self._waiting) >= min(_BATCH, self.shape[1]):
            self._multiply()

    @property
    def mean(self) -> Array:
        return np.asarray(self._total / self.weight + self._origin[..., 0])

    @np.errstate(over="ignore", invalid="ignore")
    def covariance(self) -> Array:
        self._multiply()
        offset = self._total / self.weight
        return np.asarray(self._products / self.weight - offset[:, :, None] * offset[:, None, :])

    def _multiply(self) -> None:
        if self._waiting:
            joined, self._waiting = np.concatenate(self._waiting, -1), []
            self._products += joined @ joined.swapaxes(1, 2)


def gather_moments(
    graph: Graph, data: Dataset, layers: Sequence[Node], weighted: bool, progress: Progress
) -> dict[Node, Moments]:
    """With `weighted`, a patch counts by how much the outputs depend on its position, so padding tokens do not."""
    moments, rng = {node: Moments(node) for node in layers}, np.random.default_rng(0)
    samples = data.fit.spread(_MOST_SAMPLES)
    feeds = progress.track("covariances", data.feeds(samples), len(samples))
    for node, x, shape, importance in (_traced if weighted else _plain)(graph, data, moments, feeds):
        places = math.prod(shape) // shape[ops.channel_axis(node)]
        most = math.ceil(_PATCHES / len(samples)) * (4 if math.prod(moments[node].shape) <= _SMALL else 1)
        chosen, weights = np.arange(places), np.ones(places) if importance is None else importance
        if places > most:
            chances = None if importance is None else importance / importance.sum()
            chosen = np.sort(rng.choice(places, most, replace=chances is not None, p=chances))
            weights = np.full(most, weights.sum() / most)
        if places:
            moments[node].add(patches(node, x, shape, chosen), weights.astype(np.float32))
    return {node: sums for node, sums in moments.items() if sums.count}


def _plain(graph: Graph, data: Dataset, layers: Iterable[Node], feeds: Iterable[Feeds]) -> Iterator[Sighting]:
    b, twins = probe_copy(graph)
    taps = {node: (twins[node.inputs[0]], b.Shape(twins[node.output])) for node in layers}
    b.graph.nodes += b.nodes
    wanted = list(dict.fromkeys(tensor for pair in taps.values() for tensor in pair))
    for results in stream(export(b.graph, wanted).session(), graph, feeds):
        found = dict(zip(wanted, results))
        yield from ((node, found[x], tuple(found[shape].tolist()), None) for node, (x, shape) in taps.items())


def _traced(graph: Graph, data: Dataset, layers: Iterable[Node], feeds: Iterable[Feeds]) -> Iterator[Sighting]:
    tracer, writers = Tracer(graph), {node.output: node for node in layers}
    tracer.weigh_outputs(data.feeds(data.fit.spread(4)))
    for values in tracer.forward(feeds):
        for tensor, gradient in tracer.backward(values):
            if (node := writers.get(tensor)) and gradient.any():
                # The root tempers it, or a few positions would be all that the weights are fitted to.
                importance = np.sqrt(np.square(gradient, dtype=np.float64).sum(ops.channel_axis(node)).ravel())
                yield node, values[node.inputs[0]], gradient.shape, importance / importance.mean()
