"""Running a file on the samples of its task."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph
from qcompiler.runtime.artifact import Artifact
from qcompiler.scoring.sqnr import OutputScore, PartScore
from qcompiler.target.target import Context
from qcompiler.tasks.exam import promises_a_drop
from qcompiler.tasks.score import TOLERATED_DROP, TaskScore
from qcompiler.tasks.scorecard import Scorecard
from qcompiler.tasks.task import Task
from qcompiler.validation.measuring import run_file

_AT_A_TIME = 128  # samples, whose inputs and outputs all lie on disk
_REMEMBERED_BYTES = 2**27


class Answers:
    """The source's answers, of which as many are remembered as a modest memory holds: a search asks again and again."""

    def __init__(self, graph: Graph, context: Context) -> None:
        self._graph, self._reference = graph, context.reference
        self._known: dict[object, Feeds] = {}
        self._room = _REMEMBERED_BYTES

    def to(self, samples: Samples) -> Iterator[Feeds]:
        for load in samples.loaders:
            if (answer := self._known.get(load)) is None:
                answer = next(self._reference.answers(self._graph, [load()]))
                self._room -= sum(value.nbytes for value in answer.values())
                if self._room >= 0:
                    self._known[load] = answer
            yield answer


def complete(
    card: Scorecard, artifact: Artifact, graph: Graph, context: Context, answers: Answers | None = None
) -> None:
    """Give the card those of its exam's samples that it lacks."""
    loaders = card.exam.samples.loaders
    for start in range(card.count, len(loaders), _AT_A_TIME):
        samples = Samples(loaders[start : start + _AT_A_TIME])
        with run_file(artifact, graph, context, samples) as results:
            wanted: Iterable[Feeds] = answers.to(samples) if answers else context.reference.answers(graph, samples)
            for inputs, source, file in zip(context.progress.track("task", samples, len(samples)), wanted, results):
                card.add(inputs, source, file)


def tolerated_drop(context: Context) -> float:
    return (context.options.max_drop or 0.0) if promises_a_drop(context.options) else TOLERATED_DROP


def final_score(card: Scorecard, context: Context) -> TaskScore | None:
    seen = card.count - card.exam.held_out + context.data.count_seen() if context.target.quantizes else 0
    return card.score(tolerated_drop(context), min(seen, card.count))


def with_part_names(score: OutputScore, graph: Graph, task: Task) -> OutputScore:
    """Each part under the task's name for it, if that has one for just those elements."""
    if score.probed or score.name not in task.parts:
        return score
    scored = graph.scored[score.name]
    within = np.arange(len(scored.owners)) - np.searchsorted(scored.owners, scored.owners)

    def name(part: PartScore) -> str | None:
        columns = np.isin(scored.owners, [i for i, each in enumerate(scored.parts) if each.tensor in part.tensors])
        columns &= np.isin(within, part.columns) if part.columns else True
        names, marked = np.broadcast_arrays(task.parts[score.name], columns[scored.labels])
        found = np.unique(names[marked])
        return str(found[0]) or None if len(found) == 1 else None

    return replace(score, parts=tuple(replace(part, name=name(part)) for part in score.parts))
