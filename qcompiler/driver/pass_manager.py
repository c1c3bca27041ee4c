"""Running passes, and computing and dropping the analyses that they declare."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from qcompiler.ir import Graph
from qcompiler.support.errors import CompileError, InternalError, Unsupported, first_line
from qcompiler.target.target import Analysis, Context, Pass, Stage

Run = Callable[[Graph, Context], None]
Observer = Callable[[Pass, Graph, float], None]  # is told of each pass that ran, and its seconds


def run_passes(graph: Graph, passes: Iterable[Pass], context: Context, observer: Observer | None = None) -> None:
    for step in passes:
        start = time.perf_counter()
        with _blamed_on(step, context), context.progress.step(step.name):
            if step.applies is None or step.applies(graph, context):
                for analysis in step.needs:
                    require(analysis, graph, context)
                step.run(graph, context)
                _drop(graph, [each for each in _holding(graph) if type(each) not in step.keeps])
        if observer:
            observer(step, graph, time.perf_counter() - start)


def trial(graph: Graph, passes: Iterable[Pass], context: Context) -> Graph:
    """Run passes on a copy of the graph. Their messages are dropped."""
    copy = graph.copy()
    run_passes(copy, passes, replace(context, warnings=[], notes=[]))
    return copy


def split_after(stage: Stage, passes: Sequence[Pass]) -> tuple[list[Pass], list[Pass]]:
    """The passes before the first of a later stage, and the rest."""
    count = next((index for index, step in enumerate(passes) if step.stage > stage), len(passes))
    return list(passes[:count]), list(passes[count:])


def with_runs(passes: Sequence[Pass], runs: Mapping[str, Run | None]) -> list[Pass]:
    """The passes, with those of these names doing something else. None leaves one out."""
    changed = [(step, runs.get(step.name, step.run)) for step in passes]
    return [replace(step, run=run) for step, run in changed if run is not None]


def require(wanted: Analysis, graph: Graph, context: Context) -> None:
    """Analyses of one kind write the same annotations, so a new one takes the place of the old."""
    if not any(analysis.serves(wanted) for analysis in _holding(graph)):
        _drop(graph, [each for each in _holding(graph) if type(each) is type(wanted)])
        wanted.compute(graph, context)
        graph.analyses = frozenset([*graph.analyses, wanted])


def _holding(graph: Graph) -> frozenset[Analysis]:
    return cast(frozenset[Analysis], graph.analyses)


def _drop(graph: Graph, stale: Iterable[Analysis]) -> None:
    for analysis in stale:
        analysis.drop(graph)
        graph.analyses -= {analysis}


@contextmanager
def _blamed_on(step: Pass, context: Context) -> Iterator[None]:
    try:
        yield
    except (CompileError, OSError, MemoryError):
        raise
    except Unsupported as error:
        raise CompileError(str(error)) from error
    except Exception as error:
        required = {each.name for each in context.target.passes if each.level == 0} - {*context.options.add_pass}
        if missing := [name for name in context.options.disable_pass if name in required]:
            raise CompileError(f"{step.name} cannot run under --disable-pass {','.join(missing)}") from error
        raise InternalError(f"the pass {step.name} failed: {type(error).__name__}: {first_line(error)}") from error
