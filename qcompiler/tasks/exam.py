"""Setting up how a file will be judged: its task, the samples, and their labels."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qcompiler.data.dataset import Dataset
from qcompiler.data.images import frame_of, only_picture, picture_size
from qcompiler.data.inputs import Feeds
from qcompiler.data.labels import find_labels
from qcompiler.data.labels.names import class_names
from qcompiler.data.samples import Samples, spread_indices
from qcompiler.frontends.roles import channel_axis
from qcompiler.ir import Graph, Tensor, ops
from qcompiler.options.table import Options
from qcompiler.scoring.reference import Reference
from qcompiler.scoring.simulation import CannotCompare
from qcompiler.support.digests import chunks_digest
from qcompiler.support.errors import UsageError, listing
from qcompiler.support.mapped import release_pages, shelved
from qcompiler.tasks.registry import BUILT_IN, blamed_on, load_task
from qcompiler.tasks.task import Model, Task, Unsuitable

FIRST_LOOK = 16  # samples, which show a ruined file, or one that is far within the tolerated drop
_STUDIED = 8  # samples that a task is recognised from
_MOST_UNASKED, _MOST_FOR_A_GOAL = 64, 256  # samples in all, when those of calibration join the held-out ones
_MULTIPLIES = 6e10  # that may be spent on those unasked, on each side
_PASS_THROUGH = ops.RESHAPES | {"Cast", "DequantizeLinear", "QuantizeLinear", "Transpose"}


@dataclass(frozen=True)
class Exam:
    task: Task
    guessed: bool
    samples: Samples  # the scored ones; then, without --eval, some that calibration sees
    names: Sequence[str]
    held_out: int
    truths: Sequence[Any] | None = None  # for each sample

    def on(self, samples: Samples) -> "Exam":
        """Without labels."""
        return Exam(self.task, self.guessed, samples, samples.names, 0)

    @property
    def trusted(self) -> bool:
        """Whether the task may steer the passes. A guessed one does only if the outputs are a trained model's."""
        return self.task.is_confident or not self.guessed

    def stakes(self, outputs: Feeds, inputs: Feeds) -> Feeds:
        with suppress(Unsuitable), blamed_on(type(self.task)):
            return self.task.stakes({name: outputs[name] for name in self.task.model.examples}, inputs)
        return {}

    def task_digest(self) -> str | None:
        """Of all that a built-in task is made from. Nothing can say what a user's own depends on."""
        if type(self.task) not in BUILT_IN.values():
            return None
        model = self.task.model
        facts = repr((self.task.name, [each.name for each in model.inputs], replace(model, inputs=(), examples={})))
        examples = (y for ys in model.examples.values() for y in ys if y.dtype != object)
        digest = chunks_digest([facts.encode(), *examples])
        _put_away(model)
        return digest

    def affordable(self, multiplies: int, rescuable: bool) -> "Exam":
        """With no more samples than a model of this size can be run on at little cost, the held-out ones aside.

        Only a rescue needs to know a small drop well.
        """
        most = min(_MOST_UNASKED if rescuable else FIRST_LOOK, int(_MULTIPLIES / max(multiplies, 1)))
        kept = slice(max(most, self.held_out))
        return replace(self, samples=Samples(self.samples.loaders[kept]), names=self.names[kept])


def promises_a_drop(options: Options) -> bool:
    """Beside a Python `metric`, `max_drop` is for that."""
    return options.max_drop is not None and options.metric is None


def loses_as_asked(options: Options) -> bool:
    """Four bits cost points, which only a --max-drop makes a fault."""
    return options.in_four_bits and not promises_a_drop(options)


def _flag_that_needs_a_task(options: Options) -> str | None:
    if promises_a_drop(options):
        return "--max-drop"
    return "--eval-labels" if options.eval_labels is not None else None


def set_exam(graph: Graph, data: Dataset, reference: Reference, options: Options) -> Exam | None:
    """None if nothing names or shows a task, or there is nothing to judge it on."""
    flag = _flag_that_needs_a_task(options)
    if options.task == "none" and flag:
        raise UsageError(f"{flag} is for a task's metric, so it cannot go with --task none")
    if options.eval_labels is not None and options.eval is None:
        raise UsageError("--eval-labels labels the samples of --eval: add that")
    named = None if options.task in (None, "none") else load_task(options.task)
    if flag and (options.no_verify or not data.real_validation):
        raise UsageError(f"{flag} needs the file to be run on real data: add --calib or --eval, and no --no-verify")
    if options.task == "none" or options.no_verify or not data.real_validation:
        return None
    others = data.fit.spread(_MOST_FOR_A_GOAL - len(data.validation)) if data.held_out else Samples()
    samples, names = Samples(data.validation.loaders + others.loaders), [*data.validation.names, *others.names]
    if promises_a_drop(options) and len(samples) < _STUDIED:
        raise UsageError(f"--max-drop cannot be judged on {len(samples)} samples: give at least {_STUDIED}")
    try:
        model = _describe(graph, data, samples.spread(_STUDIED), reference, options)
    except CannotCompare as error:
        if flag:
            raise UsageError(f"{flag} needs a source that ONNX Runtime can run on the samples: {error}") from None
        return None
    task = _named(named, model) if named else _recognised(model)
    _put_away(model)
    if task is None and flag:
        raise UsageError(f"{flag} needs a task, and the outputs do not show it: add --task {'|'.join(BUILT_IN)}")
    if task is None:
        return None
    order = _in_order_of_use(len(samples), len(data.validation))
    samples, names = Samples(tuple(samples.loaders[index] for index in order)), [names[index] for index in order]
    return Exam(task, named is None, samples, names, len(data.validation), _truths(task, data, options))


def _in_order_of_use(total: int, held_out: int) -> list[int]:
    """The held-out samples, the studied ones, whose answers are known, and then ever more from all over the data."""
    order = dict.fromkeys([*range(held_out), *spread_indices(range(total), total, _STUDIED)])
    while left := [index for index in range(total) if index not in order]:
        order |= dict.fromkeys(left[index] for index in spread_indices(left, total, max(len(order) // 4, 1)))
    return list(order)


def _describe(graph: Graph, data: Dataset, samples: Samples, reference: Reference, options: Options) -> Model:
    feeds, picture = list(samples), only_picture(data.model_inputs)
    size = picture_size(picture, feeds[0]) if picture else None
    feeds = [each for each in feeds if not picture or picture_size(picture, each) == size]
    names = [tensor.name for tensor in graph.outputs]
    answers = [shelved([np.asarray(each[name]) for name in names]) for each in reference.afresh().answers(graph, feeds)]
    return Model(
        data.model_inputs,
        dict(zip(names, map(list, zip(*answers)))),
        {tensor.name: _last_op(tensor) for tensor in graph.outputs},
        {tensor.name: axis for tensor in graph.outputs if (axis := channel_axis(tensor)) is not None},
        size,
        class_names(options.labels, graph.metadata),
        graph.metadata,
    )


def _put_away(model: Model) -> None:
    for example in itertools.chain(*model.examples.values()):
        release_pages(example)


def _last_op(tensor: Tensor) -> str:
    while node := tensor.made_by(*_PASS_THROUGH):
        tensor = node.inputs[0]
    return tensor.producer.op if tensor.producer else ""


def _named(kind: type[Task], model: Model) -> Task:
    try:
        with blamed_on(kind):
            return kind(model)
    except Unsuitable as error:
        outputs = listing((f"'{name}' {list(y.shape)}" for name, (y, *_) in model.examples.items()), 6)
        raise UsageError(
            f"--task {kind.name} does not fit the outputs ({outputs}): {error}. A task of your own can read any."
        ) from None


def _recognised(model: Model) -> Task | None:
    for kind in BUILT_IN.values():
        with suppress(Unsuitable), blamed_on(kind):
            if (task := kind(model)).is_evident():
                return task
    return None


def _truths(task: Task, data: Dataset, options: Options) -> Sequence[Any] | None:
    truths, samples, picture = None, data.validation, only_picture(data.model_inputs)
    if task.label_kind and data.scored_from is not None:
        has_keypoints = "kpt_shape" in task.model.metadata
        if labels := find_labels(task.label_kind, samples, data.scored_from, options.eval_labels, has_keypoints):
            framed = samples.files if picture and task.label_kind != "text" else None
            frames = [frame_of(file, picture, options.resize) for file in framed or () if picture]
            with blamed_on(type(task)):
                truths = task.truths(labels, frames)
    if truths is None and options.eval_labels is not None:
        raise UsageError(f"--eval-labels: the task {task.name} reads no labels for this model's outputs")
    return truths
