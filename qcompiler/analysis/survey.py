"""One run of each sample through the float graph, for histograms, gradients and covariances together."""

import itertools
import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from qcompiler.analysis.activations import Activations
from qcompiler.analysis.covariances import Moments
from qcompiler.analysis.gradients import Tracer
from qcompiler.analysis.histograms import Counts, Histogram, Picks, before_activation, count, count_effects, pick
from qcompiler.analysis.output_weights import Stakes
from qcompiler.analysis.reuse import Shelf, packed, packed_vectors, unpacked, unpacked_vectors
from qcompiler.data.dataset import Dataset
from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.annotations import Covariance, Sensitivity
from qcompiler.support.digests import chunks_digest
from qcompiler.support.heap import return_free_memory
from qcompiler.support.parallel import Turn, in_turns
from qcompiler.support.progress import Progress

_FEWEST_WEIGHED, _MOST_WEIGHED = 8, 12  # samples, to see what varies in the outputs
_TRACED_ELEMENTS = 2e8  # large models trace fewer samples backward
_ROUND = 8  # samples between two looks at whether the histograms have settled
_SETTLED_SHARE, _SETTLED_BINS = 0.8, 4  # of the tensors, whose tails moved by at most a decibel


@dataclass(frozen=True)
class Questions:
    samples: Samples
    traced: int  # of those, how many are also run backward
    tensors: Mapping[Tensor, tuple[int, float]]  # each with its channel axis and its step
    layers: Sequence[Node] = ()
    stakes: Stakes | None = None
    stakes_digest: str | None = ""  # None if nothing can tell them from others


@dataclass(frozen=True)
class Answers:
    """None depends on what else was asked."""

    sensitivities: dict[Tensor, Sensitivity]
    covariances: dict[Node, Covariance | None]


def survey(graph: Graph, data: Dataset, questions: Questions, progress: Progress) -> Answers:
    """Only what no earlier compile has answered is measured."""
    scored = chunks_digest(pickle.dumps(astuple(each)) for each in graph.scored.values())
    asked = questions.traced, questions.stakes_digest, data.guessed, scored
    shelf = None if questions.stakes_digest is None else Shelf.of(graph, data, questions.samples, asked)
    archives = shelf.additions() if shelf else []
    kept = {label: found for each in archives for label, found in unpacked_vectors(Sensitivity, each).items()}
    arrays = {name: array for each in archives for name, array in each.items()}
    tensors = {t: chunks_digest([repr((t.name, how)).encode()]) for t, how in questions.tensors.items()}
    layers = {n: chunks_digest([n.output.name.encode(), n.channels.mean]) for n in questions.layers if n.channels}
    known = Answers(
        {tensor: kept[label] for tensor, label in tensors.items() if label in kept},
        {node: sums for node, label in layers.items() if (sums := unpacked(Covariance, label, arrays))},
    )
    left = replace(
        questions,
        tensors={tensor: how for tensor, how in questions.tensors.items() if tensor not in known.sensitivities},
        layers=[node for node in questions.layers if node not in known.covariances],
    )
    if not (left.tensors or left.layers):
        return known
    new = _Survey(graph, data, left, progress).run()
    return_free_memory()
    if shelf:
        records = {tensors[tensor]: found for tensor, found in new.sensitivities.items()}
        shelf.add(packed_vectors(records) | packed({layers[n]: c for n, c in new.covariances.items() if c}))
    return Answers(known.sensitivities | new.sensitivities, known.covariances | new.covariances)


class _Survey:
    def __init__(self, graph: Graph, data: Dataset, questions: Questions, progress: Progress) -> None:
        self.data, self.questions, self.progress = data, questions, progress
        self.tracer = Tracer(graph, data.guessed, questions.stakes)
        affordable = max(int(_TRACED_ELEMENTS / max(sum(tensor.typical_size for tensor in self.tracer.tensors), 1)), 4)
        self.few, rest = questions.samples.split(min(questions.traced, affordable))
        self.rest = Samples(tuple(rest.loaders[index] for index in np.random.default_rng(0).permutation(len(rest))))
        self.with_patches = len(self.few) + min(len(self.rest), 2 * _ROUND)  # those that always run
        # The same tensors tell when to stop, whatever was asked.
        ends = (*(node.inputs[0] for node in graph.nodes if ops.has_weights(node)), *graph.outputs)
        self.watched = [t for t in dict.fromkeys(ends) if t.is_activation] if len(self.rest) > 2 * _ROUND else []
        self.histograms = {tensor: Histogram() for tensor in (*questions.tensors, *self.watched)}
        # An activation function's input and outputs are counted at the same positions, which are found once.
        self.roots = {tensor: before_activation(tensor) for tensor in self.tracer.tensors}
        counted = {self.roots[tensor] for tensor in self.histograms}
        self.last_from = {root: tensor for tensor, root in self.roots.items() if root in counted}
        self.moments = {node.output: Moments(node, self.with_patches) for node in questions.layers}

    def run(self) -> Answers:
        """The untraced samples go first, since they show what varies in the outputs."""
        outputs = self._untraced()
        if self.few and len(self.rest) >= _FEWEST_WEIGHED:
            self.tracer.weigh(itertools.islice(outputs, _MOST_WEIGHED))
        elif self.few:
            self.tracer.weigh_outputs(
                self.data.feeds(self.questions.samples.spread(max(len(self.few), _FEWEST_WEIGHED)))
            )
        deque(outputs, 0)
        # They are loaded on this thread: Python 3.11 can fail when two parse an array's header.
        inputs = self.few if self.questions.stakes else itertools.repeat(None)
        deque(in_turns(self._traced, zip(self._feeds("sensitivity", self.few), inputs), self.tracer.lanes), 0)
        return Answers(
            {tensor: self.histograms[tensor].summary() for tensor in self.questions.tensors},
            {sums.node: sums.finish() for sums in self.moments.values()},
        )

    def _untraced(self) -> Iterator[Feeds]:
        """Their outputs, until the histograms have settled."""
        tails, feeds = None, iter(self._feeds("histograms", self.rest))
        for start in range(0, len(self.rest), _ROUND):
            run = partial(self._forward, len(self.few) + start)
            yield from in_turns(run, itertools.islice(feeds, _ROUND), self.tracer.lanes)
            if self.watched:
                before, tails = tails, np.array([self.histograms[tensor].tail() for tensor in self.watched])
                if before is not None and np.sum(abs(tails - before) <= _SETTLED_BINS) >= _SETTLED_SHARE * len(tails):
                    return

    def _feeds(self, label: str, samples: Samples) -> Iterable[Feeds]:
        return self.progress.track(label, self.data.feeds(samples), len(samples))

    def _forward(self, first: int, position: int, feeds: Feeds, turn: Turn) -> Feeds:
        values, index, picked = Activations(), first + position, dict[Tensor, Picks]()
        for tensor in self.tracer.forward(index, feeds, values):
            root = self.roots[tensor]
            if tensor in self.last_from:
                picked[root] = pick(values[root], index)
            counts = count(values[tensor], picked[root]) if tensor in self.histograms else None
            if self.last_from.get(root) is tensor:
                del picked[root]
            self._add(tensor, counts, values, index, turn)
        return self.tracer.outputs(values)

    def _traced(self, index: int, sample: tuple[Feeds, Feeds | None], turn: Turn) -> None:
        feeds, inputs = sample
        values, picked = self.tracer.record(index, feeds), dict[Tensor, Picks]()
        for tensor, gradient in self.tracer.backward(values, index, inputs):
            root, counts = self.roots[tensor], None
            if self.last_from.get(root) is tensor:
                picked[root] = pick(values[root], index, gradient)
            if tensor in self.histograms and gradient is not None and gradient.size:
                how = self.questions.tensors.get(tensor, (0, 0.0))
                counts = count_effects(*values.before_clamp(tensor), picked[root], gradient, *how)
            elif tensor in self.histograms:
                counts = count(values[tensor], picked[root])
            picked.pop(tensor, None)
            del gradient  # or it is held while the next is made
            self._add(tensor, counts, values, index, turn)

    def _add(self, tensor: Tensor, counts: Counts | None, values: Activations, index: int, turn: Turn) -> None:
        """To the tensor's histogram, and to the moments of the layer that writes it."""
        moments = self.moments.get(tensor) if index < self.with_patches else None
        if counts or moments:
            drawn = moments.draw(values, index) if moments else None
            with turn():
                if counts:
                    self.histograms[tensor].add(counts)
                if moments:
                    moments.add(drawn)
