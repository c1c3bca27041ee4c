"""Trying the commands that might cure a poor file, so that a report can say what each gains and costs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from qcompiler.analysis.noise import node_noise
from qcompiler.driver.selection import choose_passes
from qcompiler.driver.stages import run_stages
from qcompiler.ir import Graph
from qcompiler.options.command_line import command_line
from qcompiler.options.selectors import resolve_selectors
from qcompiler.options.table import Options
from qcompiler.quantization.costs import finished_cost
from qcompiler.report.compilation import Compilation, Fix
from qcompiler.report.page import is_page
from qcompiler.report.suspects import raising_selectors, sharing_its_scale
from qcompiler.scoring.sqnr import GOOD_DB
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context
from qcompiler.tasks.score import TOLERATED_DROP
from qcompiler.validation.validate import Validation, complaints

_RAISED_TOGETHER = 3
_LEAST_GAIN_DB, _LEAST_GAIN_SHARE = 1.0, 0.2


def wants_fixes(options: Options) -> bool:
    """Each costs a compile, so they are tried only for a page that a person will read."""
    return any(map(is_page, options.report))


def try_fixes(model: Any, source: Graph, prepared: Context, poor: Compilation) -> list[Fix]:
    """Those that gain, the best first, up to one that cures. `source` and `prepared` are from before any pass."""
    if not (prepared.target.quantizes and poor.validation.scores and complaints(poor.validation, poor.context)):
        return []
    if poor.blames_plugin:
        return []
    fixes, time = [], finished_cost(poor.graph, poor.context)
    for summary, options in _candidates(poor):
        with suppress(CompileError), prepared.progress.step(f"trying a fix: {summary}"):
            untuned = replace(options, tune=None)  # its time was granted once
            context = replace(prepared, options=untuned, data=prepared.data.afresh(), warnings=[], notes=[])
            context = replace(context, selections=resolve_selectors(source, options))
            tried = run_stages(source.copy(), choose_passes(context.target, options), context)
            if tried.validation.scores and (gain := _gain(poor.validation, tried.validation)) >= 1:
                slowdown = finished_cost(tried.graph, tried.context) / time - 1
                fix = Fix(summary, command_line(model, options), tried.validation, tried.size / poor.size - 1, slowdown)
                fixes.append((-gain, fix))
                if not complaints(tried.validation, tried.context):
                    break
    return [fix for _, fix in sorted(fixes, key=lambda pair: pair[0])]


def _candidates(poor: Compilation) -> Iterator[tuple[str, Options]]:
    options, task = replace(poor.context.options, dump_ir=None, verify_each=False), poor.validation.task
    if options.opt_level < 2 or options.passes or options.disable_pass:
        yield "All the passes of -O2", replace(options, opt_level=max(options.opt_level, 2), passes=(), disable_pass=())
    if task and task.poor:
        if not poor.rescuable and options.max_drop is None:
            yield "The least that keeps the metric", replace(options, max_drop=TOLERATED_DROP)
    elif options.min_sqnr is None and not poor.context.data.synthetic:
        yield f"The least that reaches {GOOD_DB:g} dB", replace(options, min_sqnr=GOOD_DB)
    shares = node_noise(poor.planned)
    worst = sorted(filter(shares.get, shares), key=lambda node: -shares[node])[:_RAISED_TOGETHER]
    if selectors := raising_selectors((each for node in worst for each in sharing_its_scale(node)), poor):
        if poor.context.target.integer_only:
            yield "The worst nodes in int16", replace(options, keep_int16=(*options.keep_int16, *selectors))
        else:
            yield "The worst nodes in float", replace(options, keep_float=(*options.keep_float, *selectors))


def _gain(poor: Validation, tried: Validation) -> float:
    """In what was complained of, as a multiple of the least that is worth showing."""
    if poor.task and poor.task.poor and tried.task:
        return (1 - tried.task.drop.shown / poor.task.drop.shown) / _LEAST_GAIN_SHARE
    return (tried.worst_of(poor.unexcused) - poor.worst_of(poor.unexcused)) / _LEAST_GAIN_DB
