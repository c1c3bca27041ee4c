"""Adding up a task's metric, sample by sample."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.tasks import uncertainty
from qcompiler.tasks.exam import Exam
from qcompiler.tasks.registry import blamed_on
from qcompiler.tasks.score import Drop, TaskScore, WorstSample
from qcompiler.tasks.task import Task, Unsuitable

_WORST_SHOWN = 6
_MOST_BLAMED = 24  # samples on which each part's error is also tried alone
_FEWEST_SAMPLES, _FEWEST_DECISIONS = 4, 8  # for the task to decide
_LEAST_PROMISED = 10.0  # points; on samples where the source is less sure, a guessed task measures only its doubts
_CONSISTENT = 98.0  # points


class _Pairs:
    """The source's record and the file's, for each sample."""

    def __init__(self, total: Callable[[Sequence[Any]], float]) -> None:
        self.total, self.source, self.file = total, list[Any](), list[Any]()

    def add(self, source: Any, file: Any) -> None:
        self.source.append(source)
        self.file.append(file)

    def drop(self, indices: Sequence[int]) -> float:
        return self.total([self.source[i] for i in indices]) - self.total([self.file[i] for i in indices])


@dataclass
class SourceSide:
    """What the source makes of a sample, which is the same beside every file."""

    task: Task
    answer: Any

    @cached_property
    def expected(self) -> Any:
        return self.task.expect(self.answer, self.answer)


class Scorecard:
    """It takes the exam's samples in their order."""

    def __init__(self, exam: Exam) -> None:
        self.exam, self.task, self.count = exam, exam.task, 0
        self._expected, self._labelled = _Pairs(self.task.total_expected), _Pairs(self.task.total)
        self._agreeing: list[Any] = []
        self._with_itself: list[Any] = []
        self._decisions = self._labelled_decisions = 0.0
        self._by_chance: list[Any] = []  # the source's answers against other samples' labels
        self._shuffled = np.random.default_rng(0).permutation(len(exam.truths or ()))
        self.void = False
        self._error = 0.0  # of the labelled drop
        names = (str(name) for names in self.task.parts.values() for name in np.unique(names))
        self._by_part = {name: _Pairs(self.task.total_expected) for name in names if name}
        self._worst: list[tuple[float, int, WorstSample]] = []

    def add(self, inputs: Feeds, wanted: Feeds, actual: Feeds) -> None:
        with self._next_sample():
            source, answer = self.read(wanted, inputs), self.read(actual, inputs)
            self._add_to_the_drop(SourceSide(self.task, source), answer)
            self._agreeing.append(self.task.compare(answer, own := self.task.as_truth(source)))
            if self.exam.guessed:
                self._with_itself.append(self.task.compare(source, own))
            self._decisions += (decisions := self.task.decisions(own))
            self._rank(self._expected.drop([self.count]) * math.sqrt(decisions), inputs, source, answer)
            parts = self.task.parts.items()
            for part, pairs in self._by_part.items() if self.count < _MOST_BLAMED else ():
                alone = wanted | {name: np.where(each == part, actual[name], wanted[name]) for name, each in parts}
                pairs.add(self._expected.source[-1], self.task.expect(self.read(alone, inputs), source))

    def add_for_a_search(self, inputs: Feeds, source: SourceSide, actual: Feeds) -> None:
        """Only what `drop` needs."""
        with self._next_sample():
            self._add_to_the_drop(source, self.read(actual, inputs))

    def source_side(self, wanted: Feeds, inputs: Feeds) -> SourceSide:
        return SourceSide(self.task, self.read(wanted, inputs))

    def read(self, outputs: Feeds, inputs: Feeds) -> Any:
        with blamed_on(type(self.task)):
            return self.task.read({name: outputs[name] for name in self.task.model.examples}, inputs)

    @contextmanager
    def _next_sample(self) -> Iterator[None]:
        try:
            with blamed_on(type(self.task)):
                yield
        except Unsuitable:  # these outputs are not like those that it was set up on
            self.void = True
        self.count += 1

    def _add_to_the_drop(self, side: SourceSide, answer: Any) -> None:
        task, truths, source = self.task, self.exam.truths, side.answer
        self._expected.add(side.expected, task.expect(answer, source))
        if truths:
            self._labelled.add(task.compare(source, truths[self.count]), task.compare(answer, truths[self.count]))
            self._by_chance.append(task.compare(source, truths[self._shuffled[self.count]]))
            self._labelled_decisions += task.decisions(truths[self.count])

    def _rank(self, loss: float, inputs: Feeds, source: Any, answer: Any) -> None:
        if loss > (self._worst[0][0] if len(self._worst) == _WORST_SHOWN else 0):
            sample = WorstSample(self.exam.names[self.count], inputs, self.task.show(source), self.task.show(answer))
            self._worst = sorted([*self._worst, (loss, -self.count, sample)])[-_WORST_SHOWN:]

    def estimate_on(self, indices: Sequence[int]) -> float:
        with blamed_on(type(self.task)):
            return self._expected.drop(indices)

    def drop(self) -> Drop:
        """Without labels it has no interval yet."""
        if self.void:
            return Drop(math.inf, math.nan)
        with blamed_on(type(self.task)):
            promised = float(self.task.total_expected(self._expected.source))
            estimate = max(promised - self.task.total_expected(self._expected.file), 0.0)
            luck = uncertainty.luck(self.task.least_spread, self.count)
            flattery = uncertainty.flattery(self.task.fitted_gain, self.exam.held_out, self.count)
            drop = Drop(estimate, promised, luck * flattery)
            if not self.exam.truths:
                return drop
            source, file = (float(self.task.total(side)) for side in (self._labelled.source, self._labelled.file))
            self._error, chance = self._standard_error(self._labelled.drop), self.task.total(self._by_chance)
        if math.isnan(source - file):  # the labels hold no object
            return drop
        interval = uncertainty.measured_interval(source - file, self._error, self._labelled_decisions)
        mislabelled = source - chance <= self.task.least_delivered * max(promised - chance, 0)
        return replace(drop, source=source, file=file, interval=interval, mislabelled=bool(mislabelled))

    def score(self, tolerated: float, seen: int) -> TaskScore | None:
        """None if the samples hold nothing that the metric counts."""
        if self.void:
            return None
        task, drop, spread = self.task, self.drop(), 0.0
        with blamed_on(type(task)):
            agreement, details = float(task.total(self._agreeing)), task.details(self._expected.file)
            if math.isnan(drop.estimate) or math.isnan(agreement):
                return None
            if drop.source is None:
                drop, spread = self._with_interval(drop)
            to_settle = self._to_settle(drop, tolerated, spread)
            losses = {name: max(pairs.drop(range(len(pairs.file))), 0) for name, pairs in self._by_part.items()}
        shares = {name: loss / sum(losses.values()) for name, loss in losses.items() if sum(losses.values()) > 0}
        decides = self._has_enough and (not self.exam.guessed or self._is_a_sound_guess(drop))
        return TaskScore(
            name=task.name,
            metric=task.metric,
            guessed=self.exam.guessed,
            decides=decides,
            judged=task.judged,
            tolerated=tolerated,
            samples=self.count,
            seen=seen,
            agreement=agreement,
            drop=drop,
            to_settle=to_settle,
            details=details,
            part_shares=dict(sorted(shares.items(), key=lambda item: -item[1])),
            worst=[sample for *_, sample in reversed(self._worst)],
        )

    def is_surely_within(self, tolerated: float) -> bool:
        """By the whole interval of its estimate."""
        if self.void or not self._has_enough:
            return False
        with blamed_on(type(self.task)):
            drop, _ = self._with_interval(self.drop())
        return drop.interval[1] <= tolerated and drop.cautious <= tolerated

    @property
    def _has_enough(self) -> bool:
        return self.count >= _FEWEST_SAMPLES and self._decisions >= _FEWEST_DECISIONS

    def _with_interval(self, drop: Drop) -> tuple[Drop, float]:
        """That of its estimate; and one sample's deviation over the mean."""
        error = self._standard_error(self._expected.drop)
        spread = max(error * math.sqrt(self.count) / drop.estimate if drop.estimate else 0, self.task.least_spread)
        return replace(drop, interval=uncertainty.estimated_interval(drop.estimate, error, spread, self.count)), spread

    def _is_a_sound_guess(self, drop: Drop) -> bool:
        """A source that misses its own answers, as boxes that are inside out do, is no trained model of this task."""
        consistent = self.task.total(self._with_itself) >= _CONSISTENT
        return self.task.is_confident and drop.promised >= _LEAST_PROMISED and consistent

    def _to_settle(self, drop: Drop, bar: float, spread: float) -> tuple[int, bool] | None:
        if not drop.interval[0] < bar < drop.interval[1]:
            return None
        if drop.source is not None:
            error, decisions = self._error, self._labelled_decisions
        elif count := uncertainty.samples_to_estimate(drop.estimate, bar, spread):
            return (count, False) if count > self.count else None
        else:  # labels would differ between the two about as often as their answers do
            error = self._standard_error(lambda indices: self.task.total([self._agreeing[i] for i in indices]))
            error, decisions = max(error, math.sqrt(100 * drop.estimate / max(self._decisions, 1))), self._decisions
        count = uncertainty.samples_to_measure(drop.points, bar, error, self.count, decisions)
        return (count, True) if count > self.count or drop.source is None else None

    def _standard_error(self, figure: Callable[[Sequence[int]], float]) -> float:
        return uncertainty.standard_error(figure, self.count, self.task.folds)
