"""Finishing a copy of the graph and scoring it on the real runtime."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from qcompiler._errors import CompileError, UsageError
from qcompiler._files import scratch_folder
from qcompiler._pass_manager import Context
from qcompiler.calibration.ports import Feeds
from qcompiler.calibration.reading import read_every_sample
from qcompiler.calibration.samples import Samples
from qcompiler.ir import Graph
from qcompiler.verify.simulation import CannotCompare


def can_measure(context: Context) -> bool:
    """Whether there are real samples, and a source that runs on them."""
    if context.data.synthetic:
        return False
    try:
        next(context.judge.reference(context.data.fit))
    except CannotCompare:
        return False
    return True


def worst_sqnr(finished: Graph, context: Context, samples: Samples) -> float:
    target = context.target
    scores = context.judge.measure(target.emit(finished, context), finished, target, context.data, samples)
    return min(score.sqnr_db for score in scores)


def metric_of_source(context: Context) -> float:
    return _metric(context, context.judge.reference)


def metric_of(finished: Graph, context: Context) -> float:
    bare = context.judge.without_probes(finished)
    artifact = context.target.emit(bare, context)

    def run(samples: Samples) -> list[Feeds]:
        with context.judge.run(artifact, bare, context.target, samples) as results:
            return list(results)

    return _metric(context, run)


def _metric(context: Context, run: Callable[[Samples], Iterable[Feeds]]) -> float:
    def predict(data: Any) -> list[Feeds]:
        with scratch_folder() as scratch:
            samples = read_every_sample(data, context.data.ports, context.options, scratch)
            context.data.mark_seen(samples)
            return [{name: result[name] for name in context.judge.output_names} for result in run(samples)]

    assert context.options.metric is not None
    try:
        value = float(context.options.metric(predict))
    except (CompileError, CannotCompare):
        raise
    except Exception as error:
        raise UsageError(f"metric(predict) failed, or did not return a number: {error!r}") from error
    if math.isnan(value):
        raise UsageError("metric(predict) returned NaN")
    return value
