"""Adding up a task's metric, sample by sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.tasks import uncertainty
from qcompiler.tasks.exam import Exam
from qcompiler.tasks.registry import blamed_on
from qcompiler.tasks.score import Drop, TaskScore, WorstSample
from qcompiler.tasks.task import Unsuitable

_WORST_SHOWN = 6
_MOST_BLAMED = 24  # samples on which each part's error is also tried alone
_FEWEST_SAMPLES, _FEWEST_DECISIONS = 4, 8  # for the task to decide


class _Pairs:
    """The source's record and the file's, for each sample."""

    def __init__(self, total: Callable[[Sequence[Any]], float]) -> None:
        self.total, self.source, self.file = total, list[Any](), list[Any]()

    def add(self, source: Any, file: Any) -> None:
        self.source.append(source)
        self.file.append(file)

    def drop(self, indices: Sequence[int]) -> float:
        return self.total([self.source[i] for i in indices]) - self.total([self.file[i] for i in indices])


class Scorecard:
    """It takes the exam's samples in their order. Unless `whole`, it keeps only what `drop` needs."""

    def __init__(self, exam: Exam, whole: bool = True) -> None:
        self.exam, self.task, self.whole, self.count = exam, exam.task, whole, 0
        self._expected, self._labelled = _Pairs(self.task.total_expected), _Pairs(self.task.total)
        self._agreeing: list[Any] = []
        self._decisions = self._labelled_decisions = 0.0
        self.void = False
        self._error = 0.0  # of the labelled drop
        names = (str(name) for names in self.task.parts.values() for name in np.unique(names))
        self._by_part = {name: _Pairs(self.task.total_expected) for name in names if name and whole}
        self._worst: list[tuple[float, int, WorstSample]] = []

    def add(self, inputs: Feeds, wanted: Feeds, actual: Feeds) -> None:
        try:
            with blamed_on(type(self.task)):
                if not self.void:
                    self._record(inputs, wanted, actual)
        except Unsuitable:  # these outputs are not like those that it was set up on
            self.void = True
        self.count += 1

    def _record(self, inputs: Feeds, wanted: Feeds, actual: Feeds) -> None:
        task, truths, outputs = self.task, self.exam.truths, self.task.model.examples
        source, answer = (task.read({name: side[name] for name in outputs}, inputs) for side in (wanted, actual))
        self._expected.add(task.expect(source, source), task.expect(answer, source))
        if truths:
            self._labelled.add(task.compare(source, truths[self.count]), task.compare(answer, truths[self.count]))
            self._labelled_decisions += task.decisions(truths[self.count])
        if self.whole:
            self._agreeing.append(task.compare(answer, own := task.as_truth(source)))
            self._decisions += (decisions := task.decisions(own))
            self._rank(self._expected.drop([self.count]) * math.sqrt(decisions), inputs, source, answer)
        for part, pairs in self._by_part.items() if self.count < _MOST_BLAMED else ():
            alone = {name: np.where(each == part, actual[name], wanted[name]) for name, each in task.parts.items()}
            pairs.add(self._expected.source[-1], task.expect(task.read(wanted | alone, inputs), source))

    def _rank(self, loss: float, inputs: Feeds, source: Any, answer: Any) -> None:
        if loss > (self._worst[0][0] if len(self._worst) == _WORST_SHOWN else 0):
            sample = WorstSample(self.exam.names[self.count], inputs, self.task.show(source), self.task.show(answer))
            self._worst = sorted([*self._worst, (loss, -self.count, sample)])[-_WORST_SHOWN:]

    def drop(self) -> Drop:
        """Without labels it has no interval yet."""
        if self.void:
            return Drop(math.inf, math.nan)
        with blamed_on(type(self.task)):
            promised = float(self.task.total_expected(self._expected.source))
            estimate = max(promised - self.task.total_expected(self._expected.file), 0.0)
            drop = Drop(estimate, promised, uncertainty.luck(self.task.least_spread, self.count))
            if not self.exam.truths:
                return drop
            source, file = (float(self.task.total(side)) for side in (self._labelled.source, self._labelled.file))
            self._error = self._standard_error(self._labelled.drop)
        if math.isnan(source - file):  # the labels hold no object
            return drop
        interval = uncertainty.measured_interval(source - file, self._error, self._labelled_decisions)
        return replace(drop, source=source, file=file, interval=interval)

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
                deviation = self._standard_error(self._expected.drop) * math.sqrt(self.count)
                spread = max(deviation / drop.estimate if drop.estimate else 0, task.least_spread)
                drop = replace(drop, interval=uncertainty.estimated_interval(drop.estimate, spread, self.count))
            to_settle = self._to_settle(drop, tolerated, spread)
            losses = {name: max(pairs.drop(range(len(pairs.file))), 0) for name, pairs in self._by_part.items()}
        shares = {name: loss / sum(losses.values()) for name, loss in losses.items() if sum(losses.values()) > 0}
        enough = self.count >= _FEWEST_SAMPLES and self._decisions >= _FEWEST_DECISIONS
        decides = enough and (task.is_confident or not self.exam.guessed)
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
