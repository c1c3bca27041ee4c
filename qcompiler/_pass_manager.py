"""Passes as named values, and the loop that runs them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING

from qcompiler._errors import CompileError, InternalError, Unsupported, UsageError, first_line, nearest
from qcompiler._options import Options, is_given, option_flag
from qcompiler._progress import Progress
from qcompiler._target import OpRule, Target
from qcompiler.ir import Graph, Node

if TYPE_CHECKING:
    from qcompiler._selectors import Selection
    from qcompiler.calibration.dataset import Dataset
    from qcompiler.verify.judge import Judge


class Stage(IntEnum):
    """In the order that they run. Up to GUARD the graph computes the source's float function."""

    CANONICALIZE = 1
    LEGALIZE = 2
    PLAN = 3
    CALIBRATE = 4
    CONDITION = 5
    GUARD = 6
    SCALES = 7
    WEIGHTS = 8
    ACCELERATE = 9
    LAYOUT = 10
    CHECK = 11


NeededBy = Callable[[Options], str | None]


@dataclass(frozen=True)
class Pass:
    """`level` is the lowest -O that runs it. A pass of level 0 is needed for a legal file.

    `needed_by` names what would be ignored without the pass, under the given options, and so forbids disabling it.
    """

    name: str
    summary: str
    stage: Stage
    level: int
    run: Callable[[Graph, Context], None]
    needed_by: NeededBy | None = None


def needed_by_flags(*names: str) -> NeededBy:
    """For a pass that carries out these options."""
    return lambda options: next((option_flag(name) for name in names if is_given(options, name)), None)


def graph_pass(
    name: str, stage: Stage, level: int = 0, needed_by: NeededBy | None = None
) -> Callable[[Callable[[Graph, Context], None]], Pass]:
    """Make a pass of a function. The first line of its docstring is its summary."""
    return lambda run: Pass(name, (run.__doc__ or "").strip().partition("\n")[0], stage, level, run, needed_by)


@dataclass
class Context:
    """What a pass may know beside the graph."""

    options: Options
    target: Target
    data: Dataset
    judge: Judge
    selections: Sequence[Selection] = ()
    progress: Progress = field(default_factory=Progress)
    pending: list[Pass] = field(default_factory=list)  # the passes still to run; a search may change them
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def rule(self, node: Node) -> OpRule:
        return self.target.rules[node.op]

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def trial(self, graph: Graph, passes: Iterable[Pass] | None = None) -> Graph:
        """Run passes, by default all that are pending, on a copy of the graph. Their messages are dropped."""
        pending = list(self.pending if passes is None else passes)
        copy = graph.copy()
        run_passes(copy, replace(self, pending=pending, warnings=[], notes=[]))
        return copy


def choose_passes(target: Target, options: Options) -> list[Pass]:
    """The target's passes for these options, in the target's order."""
    by_name = {step.name: step for step in target.passes}
    for name in (*options.passes, *options.disable_pass):
        if name not in by_name:
            raise UsageError(f"{target.name} has no pass '{name}'. {nearest(name, by_name)} See `qcompile passes`.")
    for step in (by_name[name] for name in options.disable_pass):
        if step.name in options.passes:
            raise UsageError(f"--passes asks for {step.name}, and --disable-pass forbids it")
        if dependant := step.needed_by and step.needed_by(options):
            raise UsageError(f"--disable-pass {step.name}: {dependant} needs that pass")
    return [
        step
        for step in target.passes
        if (step.level == 0 or (step.name in options.passes if options.passes else step.level <= options.opt_level))
        and step.name not in options.disable_pass
    ]


def run_passes(graph: Graph, context: Context, after: Callable[[Pass, float], None] | None = None) -> None:
    """Run the context's pending passes. `after` gets each one and its seconds."""
    while context.pending:
        step, start = context.pending.pop(0), time.perf_counter()
        try:
            with context.progress.step(step.name):
                step.run(graph, context)
        except (CompileError, OSError, MemoryError):
            raise
        except Unsupported as error:
            raise CompileError(str(error)) from error
        except Exception as error:
            required = {each.name for each in context.target.passes if each.level == 0}
            if missing := [name for name in context.options.disable_pass if name in required]:
                raise CompileError(f"{step.name} cannot run under --disable-pass {','.join(missing)}") from error
            raise InternalError(f"the pass {step.name} failed: {type(error).__name__}: {first_line(error)}") from error
        if after:
            after(step, time.perf_counter() - start)
