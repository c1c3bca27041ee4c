"""Finishing a copy of the graph and scoring it on the real runtime."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from qcompiler.data.inputs import Feeds
from qcompiler.data.reading import read_every_sample
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph
from qcompiler.scoring.probes import without_probes
from qcompiler.scoring.simulation import CannotCompare
from qcompiler.support.errors import CompileError, UsageError
from qcompiler.support.files import scratch_folder
from qcompiler.target.target import Context
from qcompiler.validation.measuring import measure, run_file


def can_measure(graph: Graph, context: Context) -> bool:
    """Whether there are real samples, and a source that runs on them."""
    return not context.data.synthetic and context.reference.accepts(graph, next(iter(context.data.fit)))


def worst_sqnr(finished: Graph, context: Context, samples: Samples) -> float:
    return min(score.sqnr_db for score in measure(context.target.emit(finished, context), finished, context, samples))


def metric_of_source(graph: Graph, context: Context) -> float:
    return _metric(graph, context, partial(context.reference.answers, graph))


def metric_of(finished: Graph, context: Context) -> float:
    bare = without_probes(finished)
    artifact = context.target.emit(bare, context)

    def run(samples: Samples) -> list[Feeds]:
        with run_file(artifact, bare, context, samples) as results:
            return list(results)

    return _metric(bare, context, run)


def _metric(graph: Graph, context: Context, run: Callable[[Samples], Iterable[Feeds]]) -> float:
    def predict(data: Any) -> list[Feeds]:
        with scratch_folder() as scratch:
            samples = read_every_sample(data, context.data.model_inputs, context.options, scratch)
            context.data.mark_seen(samples)
            return [{name: result[name] for name in graph.evidence} for result in run(samples)]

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
