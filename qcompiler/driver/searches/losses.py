"""Whether one file is better than another, from what each loses on the same samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Array, Graph
from qcompiler.ir.scored import Scored
from qcompiler.scoring.sqnr import Tally
from qcompiler.target.target import Context
from qcompiler.tasks import uncertainty
from qcompiler.tasks.scorecard import Scorecard, SourceSide
from qcompiler.validation.measuring import run_file

Figure = Callable[[Sequence[int]], float]  # a loss, over the samples with these indices
_FOLDS = 16
_CLEAR_DB = 1.0  # a task's estimate on a few samples cannot overrule so much


@dataclass(frozen=True)
class Losses:
    noise: Array  # over the signal, for each sample and each part of each output
    drop: Figure | None  # the task's estimate, in points

    @property
    def decibels(self) -> float:
        return -self._noise_db(range(len(self.noise)))

    def gains_on(self, other: "Losses") -> bool:
        """By the figures as they stand."""
        decibels, points = (gain for gain, _ in self._gains(other))
        return decibels > _CLEAR_DB or (points > 0 if self.drop and points else decibels > 0)

    def clearly_gains_on(self, other: "Losses") -> bool:
        """By so many decibels that more samples would not change it."""
        (decibels, doubt_db), _ = self._gains(other)
        return decibels > max(_CLEAR_DB, doubt_db)

    def surely_gains_on(self, other: "Losses") -> bool:
        """The whole interval of one figure's gain is above zero, and the task's is not below."""
        (decibels, doubt_db), (points, doubt) = self._gains(other)
        return points > doubt or (decibels > doubt_db and points >= -doubt / 2)

    def _gains(self, other: "Losses") -> list[tuple[float, float]]:
        """In decibels and in points, each with half of its 95% interval. Pairing the samples narrows that."""
        gains = []
        for own, others in ((self._noise_db, other._noise_db), (self.drop, other.drop)):
            gain = (lambda some, a=others, b=own: a(some) - b(some)) if own and others else lambda some: 0.0
            count = len(self.noise)
            gains.append((np.nan_to_num(gain(range(count))), uncertainty.half_interval(gain, count, _FOLDS)))
        return gains

    def _noise_db(self, indices: Sequence[int]) -> float:
        return 10 * math.log10(float(self.noise[list(indices)].mean(0).max()) + 1e-15)


def losses_of(finished: Graph, context: Context, samples: Samples) -> Losses:
    return next(losses_in_rounds([finished], context, [samples]))[0]


def losses_in_rounds(graphs: Sequence[Graph], context: Context, rounds: Sequence[Samples]) -> Iterator[list[Losses]]:
    """Each file's after each round, on all the samples so far. The files run at the same time."""
    every = Samples(tuple(load for samples in rounds for load in samples.loaders))
    ledgers = [_Ledger(graph, context, every) for graph in graphs]
    for samples in rounds:
        with ExitStack() as stack:
            running = [stack.enter_context(run_file(each.artifact, each.graph, context, samples)) for each in ledgers]
            for inputs, wanted, *results in zip(samples, context.reference.answers(graphs[0], samples), *running):
                source = ledgers[0].source_side(wanted, inputs)
                for ledger, actual in zip(ledgers, results):
                    ledger.add(inputs, wanted, source, actual)
        yield [ledger.losses() for ledger in ledgers]


class _Ledger:
    def __init__(self, finished: Graph, context: Context, samples: Samples) -> None:
        self.graph, self.artifact = finished, context.target.emit(finished, context)
        self._card = Scorecard(context.exam.on(samples)) if context.exam and context.exam.trusted else None
        scored = {name: Scored.whole(name) for name in finished.evidence} | finished.scored
        self._tallies = {name: Tally(scored[name]) for name in finished.scored or scored}

    def source_side(self, wanted: Feeds, inputs: Feeds) -> SourceSide | None:
        return self._card.source_side(wanted, inputs) if self._card else None

    def add(self, inputs: Feeds, wanted: Feeds, source: SourceSide | None, actual: Feeds) -> None:
        for name, tally in self._tallies.items():
            tally.add(wanted[name], actual[name])
        if self._card and source:
            self._card.add_for_a_search(inputs, source, actual)

    def losses(self) -> Losses:
        noise, card = np.concatenate([tally.noise_by_sample() for tally in self._tallies.values()], 1), self._card
        return Losses(np.nan_to_num(noise, nan=1e15, posinf=1e15), card.estimate_on if card and not card.void else None)
