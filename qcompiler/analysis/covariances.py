"""The covariance of what each layer multiplies its weights by."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from qcompiler.analysis.activations import Activations
from qcompiler.analysis.gradients import Tracer
from qcompiler.analysis.patches import patches
from qcompiler.data.dataset import Dataset
from qcompiler.ir import Array, Graph, Node, ops
from qcompiler.ir.annotations import Covariance
from qcompiler.rewrites.weight_rows import as_rows
from qcompiler.support.progress import Progress

_WIDEST = 768  # a longer row is cut into pieces that are rounded apart; more costs time and overfits
_MOST_PRODUCTS = 2 << 20  # in all of a layer's covariances, so a very long row gets shorter pieces
_PATCHES = 8192
_SMALL = 128  # inputs in a whole patch; such a layer can afford more patches
MOST_SAMPLES = 32
_BATCH = 160  # patches that wait for one large product, which is far faster than many small ones

Patches = tuple[Array, Array]  # about the mean and times the roots of their weights; and those roots


class Moments:
    """Sums over patches, for each of a layer's independent problems: its groups, times the pieces of each row."""

    def __init__(self, node: Node, samples: int) -> None:
        groups, _, inputs, taps = as_rows(node).shape
        widest = min(_WIDEST, _MOST_PRODUCTS // (groups * inputs * taps))
        pieces = next((n for n in range(1, inputs) if inputs % n == 0 and inputs // n * taps <= widest), inputs)
        self.node, self.shape = node, (groups * pieces, inputs // pieces * taps)
        self._most = math.ceil(_PATCHES / samples) * (4 if math.prod(self.shape) <= _SMALL else 1)
        assert node.channels is not None
        # Sums are taken about the mean, where float32 keeps its digits.
        self._origin = np.repeat(node.channels.mean, taps).astype(np.float32).reshape(*self.shape, 1)
        self._count, self._weight = 0, 0.0
        self._total = np.zeros(self.shape, np.float32)
        self._products = np.zeros((*self.shape, self.shape[1]), np.float32)
        self._waiting: list[Array] = []

    @np.errstate(over="ignore", invalid="ignore")  # a layer whose sums overflow is rounded to nearest
    def draw(self, values: Activations, seed: int, importance: Array | None = None) -> Patches | None:
        """Some of one sample's patches. `importance` is how much each output position counts, if they differ."""
        node, shape = self.node, values.shape(self.node.output)
        places = math.prod(shape) // shape[ops.channel_axis(node)]
        if not (places and values[node.inputs[0]].size):
            return None
        chosen, weights = np.arange(places), np.ones(places) if importance is None else importance
        if places > self._most:
            rng = np.random.default_rng([seed, *self.shape])
            chances = None if importance is None else weights / weights.sum()
            chosen = np.sort(rng.choice(places, self._most, replace=chances is not None, p=chances))
            weights = np.full(self._most, weights.sum() / self._most)
        columns = patches(node, values[node.inputs[0]], shape, chosen).reshape(*self.shape, -1)
        columns -= self._origin
        columns *= (roots := np.sqrt(weights, dtype=np.float32))
        return columns, roots

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, columns: Array, roots: Array) -> None:
        self._total += columns @ roots
        self._waiting.append(columns)
        self._count, self._weight = self._count + len(roots), self._weight + float(roots @ roots)
        if sum(block.shape[-1] for block in self._waiting) >= min(_BATCH, self.shape[1]):
            self._multiply()

    @np.errstate(over="ignore", invalid="ignore")
    def finish(self) -> Covariance | None:
        """None if there was no patch. It uses the sums up."""
        if not self._count:
            return None
        self._multiply()
        offset, matrix = self._total / self._weight, self._products
        matrix /= self._weight
        matrix -= offset[:, :, None] * offset[:, None, :]
        return Covariance(offset + self._origin[..., 0], matrix, self._count)

    def _multiply(self) -> None:
        if self._waiting:
            joined, self._waiting = np.concatenate(self._waiting, -1), []
            self._products += joined @ joined.swapaxes(1, 2)


def add_patches(moments: Mapping[Node, Moments], drawn: dict[Node, Patches | None]) -> None:
    while drawn:
        node, some = drawn.popitem()
        if some:
            moments[node].add(*some)


def weighted_covariances(
    graph: Graph, data: Dataset, layers: Sequence[Node], progress: Progress
) -> dict[Node, Covariance | None]:
    """A patch counts by how much the outputs depend on its position, so padding tokens do not."""
    samples, tracer = data.fit.spread(MOST_SAMPLES), Tracer(graph)
    moments, writers = {node: Moments(node, len(samples)) for node in layers}, {node.output: node for node in layers}
    tracer.weigh_outputs(data.feeds(data.fit.spread(4)))

    def draw(index: int, values: Activations) -> dict[Node, Patches | None]:
        drawn = {}
        for tensor, gradient in tracer.backward(values, index):
            if (node := writers.get(tensor)) and gradient is not None and gradient.any():
                # The root tempers it, or a few positions would be all that the weights are fitted to.
                importance = np.sqrt(np.square(gradient, dtype=np.float64).sum(ops.channel_axis(node)).ravel())
                drawn[node] = moments[node].draw(values, index, importance / importance.mean())
        return drawn

    for drawn in tracer.each(draw, progress.track("covariances", data.feeds(samples), len(samples))):
        add_patches(moments, drawn)
    return {node: sums.finish() for node, sums in moments.items()}
