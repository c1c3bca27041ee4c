"""The covariance of what each layer multiplies its weights by."""

import math
from collections import deque
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qcompiler.analysis.activations import Activations
from qcompiler.analysis.gradients import Tracer
from qcompiler.analysis.patches import Reads, Shape
from qcompiler.data.dataset import Dataset
from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph, Node, ops
from qcompiler.ir.annotations import Covariance
from qcompiler.ir.windows import Window
from qcompiler.rewrites.weight_rows import as_rows
from qcompiler.support.parallel import Turn, in_turns
from qcompiler.support.progress import Progress

_WIDEST = 768  # a longer row is cut into pieces that are rounded apart; more costs time and overfits
_MOST_PRODUCTS = 2 << 20  # in all of a layer's covariances, so a very long row gets shorter pieces
_PATCHES, _PATCHES_AN_INPUT = 8192, 256  # the second bounds those of a depthwise layer's many small problems
_SMALL = 128  # inputs in a whole patch; such a layer can afford more patches
_WEIGHTED_SAMPLES = 32
_BATCH = 160  # patches that wait for one large product, which is far faster than many small ones

Patches = tuple[Array, Array]  # about the mean and times the roots of their weights; and those roots


class Moments:
    """Sums over patches, for each of a layer's independent problems: its groups, times the pieces of each row."""

    def __init__(self, node: Node, samples: int) -> None:
        groups, _, inputs, taps = as_rows(node).shape
        widest = min(_WIDEST, _MOST_PRODUCTS // (groups * inputs * taps))
        pieces = next((n for n in range(1, inputs) if inputs % n == 0 and inputs // n * taps <= widest), inputs)
        self.node, self.shape = node, (groups * pieces, inputs // pieces * taps)
        wanted = 4 * _PATCHES if math.prod(self.shape) <= _SMALL else min(_PATCHES, _PATCHES_AN_INPUT * self.shape[1])
        self._most, self._window = math.ceil(wanted / samples), None if node.op == "Linear" else Window.of(node)
        self._alike = node.output.is_static  # every patch of every sample then stands for as many positions
        assert node.channels is not None
        # Sums are taken about the mean, where float32 keeps its digits.
        self._origin = np.repeat(node.channels.mean, taps).astype(np.float32).reshape(*self.shape, 1)
        self._weight = self._squared_weight = 0.0
        self._total = np.zeros(self.shape, np.float32)
        self._products = np.zeros((*self.shape, self.shape[1]), np.float32)
        self._waiting: list[Array] = []

    @np.errstate(over="ignore", invalid="ignore")  # a layer whose sums overflow is rounded to nearest
    def draw(self, values: Activations, seed: int, importance: Array | None = None) -> Patches | None:
        """Some of one sample's patches. `importance` is how much each output position counts, if they differ."""
        (x, bounds), shape = values.before_clamp(self.node.inputs[0]), values.shape(self.node.output)
        places = math.prod(shape) // shape[ops.channel_axis(self.node)]
        if not (places and x.size):
            return None
        count = min(places, self._most)
        if importance is None:  # layers that differ only in their channels share the work
            sizes = ((each[0], 1, *each[2:]) if self._window else () for each in (x.shape, shape))
            reads = _drawn_evenly(places, count, seed, self._window, *sizes)
            weights = None if self._alike else np.full(count, places / count)
        else:
            chosen, weights = np.arange(places), importance
            if places > count:
                rng = np.random.default_rng([seed, *self.shape])
                chosen = np.sort(rng.choice(places, count, p=importance / importance.sum()))
                weights = np.full(count, importance.sum() / count)
            reads = Reads.at(chosen, self._window, x.shape, shape)
        columns = reads.patches(x, bounds).reshape(*self.shape, -1)
        columns -= self._origin
        if weights is None:
            return columns, np.ones(count, np.float32)
        columns *= (roots := np.sqrt(weights, dtype=np.float32))
        return columns, roots

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, drawn: Patches | None) -> None:
        if drawn is None:
            return
        columns, roots = drawn
        self._total += columns @ roots
        self._waiting.append(columns)
        weights = np.square(roots, dtype=np.float64)
        self._weight, self._squared_weight = self._weight + weights.sum(), self._squared_weight + weights @ weights
        if sum(block.shape[-1] for block in self._waiting) >= min(_BATCH, self.shape[1]):
            self._multiply()

    @np.errstate(over="ignore", invalid="ignore")
    def finish(self) -> Covariance | None:
        """None if there was no patch. It uses the sums up."""
        if not self._weight > 0:
            return None
        self._multiply()
        offset, matrix = self._total / float(self._weight), self._products
        matrix /= float(self._weight)
        matrix -= offset[:, :, None] * offset[:, None, :]
        return Covariance(offset + self._origin[..., 0], matrix, float(self._weight**2 / self._squared_weight))

    def _multiply(self) -> None:
        if self._waiting:
            joined = np.concatenate(self._waiting, -1) if self._waiting[1:] else self._waiting[0]
            self._waiting = []
            self._products += joined @ joined.swapaxes(1, 2)


@lru_cache(maxsize=64)
def _drawn_evenly(places: int, count: int, seed: int, window: Window | None, source: Shape, result: Shape) -> Reads:
    chosen = np.random.default_rng([seed, places, count]).choice(places, count, replace=False)
    return Reads.at(np.sort(chosen), window, source, result)


def weighted_covariances(
    graph: Graph, data: Dataset, layers: Sequence[Node], progress: Progress
) -> dict[Node, Covariance | None]:
    """A patch counts by how much the outputs depend on its position, so padding tokens do not."""
    samples, tracer = data.fit.spread(_WEIGHTED_SAMPLES), Tracer(graph)
    moments, writers = {node: Moments(node, len(samples)) for node in layers}, {node.output: node for node in layers}
    tracer.weigh_outputs(data.feeds(data.fit.spread(4)))

    def trace(index: int, feeds: Feeds, turn: Turn) -> None:
        for tensor, gradient in tracer.backward(values := tracer.record(index, feeds), index):
            if node := writers.get(tensor):
                drawn = None
                if gradient is not None and gradient.any():
                    # The root tempers it, or a few positions would be all that the weights are fitted to.
                    importance = np.sqrt(np.square(gradient, dtype=np.float64).sum(ops.channel_axis(node)).ravel())
                    drawn = moments[node].draw(values, index, importance / importance.mean())
                with turn():
                    moments[node].add(drawn)

    deque(in_turns(trace, progress.track("covariances", data.feeds(samples), len(samples)), tracer.lanes), 0)
    return {node: sums.finish() for node, sums in moments.items()}
