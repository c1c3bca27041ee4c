"""Running a file on the samples of its task."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph
from qcompiler.runtime.artifact import Artifact
from qcompiler.scoring.probes import without_probes
from qcompiler.scoring.sqnr import OutputScore, PartScore
from qcompiler.target.target import Context
from qcompiler.tasks.exam import FIRST_LOOK, Exam, promises_a_drop
from qcompiler.tasks.score import TOLERATED_DROP, Drop, TaskScore
from qcompiler.tasks.scorecard import Scorecard, SourceSide
from qcompiler.tasks.task import Task
from qcompiler.validation.measuring import run_file

_AT_A_TIME = 128  # samples, whose inputs and outputs all lie on disk
_KEPT_BYTES = 1 << 26  # of the source's outputs, whose answers a search holds


def complete(card: Scorecard, artifact: Artifact, graph: Graph, context: Context) -> None:
    """Give the card the held-out samples that it lacks, and then calibration's until the file has surely passed."""
    total = len(card.exam.samples)
    count = total if promises_a_drop(context.options) else max(card.exam.held_out, FIRST_LOOK)
    while card.count < total:
        for inputs, wanted, actual in _results(card, artifact, graph, context, count):
            card.add(inputs, wanted, actual)
        if count < total and card.is_surely_within(TOLERATED_DROP):
            return
        count *= 2


class Examiner:
    """Sets one exam to each file of a search. The source's side of it is worked out once."""

    def __init__(self, exam: Exam, context: Context) -> None:
        self._exam, self._context, self._room = exam, context, _KEPT_BYTES
        self._sides: dict[int, SourceSide] = {}

    def drop_of(self, finished: Graph) -> Drop:
        bare, card, context = without_probes(finished), Scorecard(self._exam), self._context
        artifact = context.target.emit(bare, context)
        for inputs, wanted, actual in _results(card, artifact, bare, context, len(self._exam.samples)):
            card.add_for_a_search(inputs, self._sides.get(card.count) or self._side(card, wanted, inputs), actual)
        return card.drop()

    def score(self, finished: Graph) -> float:
        """Less the drop that a search aims by, so that higher is better."""
        return -self.drop_of(finished).cautious

    def _side(self, card: Scorecard, wanted: Feeds, inputs: Feeds) -> SourceSide:
        side = card.source_side(wanted, inputs)
        self._room -= sum(np.asarray(output).nbytes for output in wanted.values())
        if self._room >= 0:
            self._sides[card.count] = side
        return side


def _results(
    card: Scorecard, artifact: Artifact, graph: Graph, context: Context, count: int
) -> Iterator[tuple[Feeds, Feeds, Feeds]]:
    """For those of the first `count` samples that the card lacks: the inputs, the source's outputs and the file's."""
    loaders = card.exam.samples.loaders[:count]
    for start in range(card.count, len(loaders), _AT_A_TIME):
        some = Samples(loaders[start : start + _AT_A_TIME])
        context.reference.make_room(graph, some)
        with run_file(artifact, graph, context, some) as results:
            yield from context.progress.track(
                "task", zip(some, context.reference.answers(graph, some), results), len(some)
            )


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
