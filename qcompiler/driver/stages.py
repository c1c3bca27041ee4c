"""From a prepared graph to a validated file: the passes, and the searches between them."""

import math
from dataclasses import replace

from qcompiler.driver.inspection import Inspector
from qcompiler.driver.pass_manager import run_passes, split_after
from qcompiler.driver.searches.goals import reach_goals
from qcompiler.driver.searches.rescue import rescue
from qcompiler.driver.searches.task_goals import hold_the_metric
from qcompiler.driver.searches.variants import search_variants
from qcompiler.driver.selection import GOALS, VARIANTS, is_chosen
from qcompiler.ir import Graph
from qcompiler.passes.guard.guard import guard
from qcompiler.quantization.costs import multiplies
from qcompiler.quantization.frontier import Plan
from qcompiler.report.compilation import Compilation
from qcompiler.scoring.probes import without_probes
from qcompiler.target.target import Context, Pass, Stage
from qcompiler.tasks.exam import promises_a_drop
from qcompiler.validation.validate import validate


def run_stages(graph: Graph, passes: list[Pass], context: Context) -> Compilation:
    inspector, quantizes = Inspector(context), context.target.quantizes
    early, later = split_after(Stage.CALIBRATE, passes)
    run_passes(graph, early, context, inspector.after_pass)
    if context.exam and not promises_a_drop(context.options):
        context = replace(context, exam=context.exam.affordable(sum(map(multiplies, graph.nodes))))
    if quantizes and is_chosen(VARIANTS, context.options):
        with inspector.timed(VARIANTS.name):
            later, context = search_variants(graph, later, context)
    planning, finishing = split_after(Stage.GUARD, later)
    run_passes(graph, planning, context, inspector.after_pass)
    if quantizes and is_chosen(GOALS, context.options):
        with inspector.timed(GOALS.name):
            reach_goals(graph, finishing, context)
    compilation = _finish(graph, finishing, context, inspector, rescuable=any(s.name == guard.name for s in passes))
    if (first := compilation).blames_plugin:
        return first
    if quantizes:
        compilation = _held_to_the_task(compilation, finishing, inspector)
    if compilation.rescuable and compilation.validation.unexcused:
        compilation = _rescued(compilation, finishing, inspector)
    if first.divergence and compilation is not first:
        context.notes.append(f"before the rescue, {first.divergence.describe()}")
    return compilation


def _finish(
    graph: Graph, finishing: list[Pass], context: Context, inspector: Inspector, rescuable: bool
) -> Compilation:
    """From a float graph whose precisions are settled: quantize it, write the file and validate that."""
    planned, (quantizing, arranging) = graph.copy(), split_after(Stage.WEIGHTS, finishing)
    run_passes(graph, quantizing, context, inspector.after_pass)
    for tensor in graph.values():
        tensor.traced_as = tensor.name
    quantized = graph.copy()
    run_passes(graph, arranging, context, inspector.after_pass)
    with inspector.timed("emit"):
        artifact = context.target.emit(without_probes(graph), context)
    with inspector.timed("verify"):
        validation, context = validate(artifact, graph, planned, context)
    return Compilation(planned, quantized, graph, artifact, validation, context, inspector.times, rescuable)


def _held_to_the_task(first: Compilation, finishing: list[Pass], inspector: Inspector) -> Compilation:
    context, before, promised = first.context, first.validation.task, promises_a_drop(first.context.options)
    unasked = first.rescuable and context.options.metric is None
    if before is None or not (before.drop.cautious > before.tolerated if promised else unasked and before.poor):
        return first
    graph = first.planned.copy()
    with inspector.timed(GOALS.name if promised else "rescue"):
        found = hold_the_metric(graph, finishing, context, before, promised)
    if found is None:
        return first
    second, (raised, plan) = _finish(graph, finishing, context, inspector, first.rescuable), found
    after = second.validation.task or before
    declined = "" if promised or before.ruined else f"; --max-drop {math.ceil(before.drop.assured)} declines that"
    context.notes.append(
        f"{raised}: a loss of {before.drop.points:.1f} points became {after.drop.points:z.1f}, "
        f"{_price(first, second, plan)}{declined}"
    )
    return second


def _rescued(first: Compilation, finishing: list[Pass], inspector: Inspector) -> Compilation:
    context, graph = first.context, first.planned.copy()
    before = first.validation.worst_of(first.validation.unexcused)
    with inspector.timed("rescue"):
        found = rescue(graph, finishing, context, before)
    if found is None:
        return first
    second, (raised, plan) = _finish(graph, finishing, context, inspector, rescuable=True), found
    after = second.validation.worst_of(first.validation.unexcused)
    figures = (
        "on synthetic inputs it was ruined" if second.validation.drawn else f"{before:.1f} dB became {after:.1f} dB"
    )
    context.notes.append(f"{raised}: {figures}, {_price(first, second, plan)}")
    return second


def _price(first: Compilation, second: Compilation, plan: Plan) -> str:
    return f"for {second.size / first.size - 1:+z.0%} in size and, by estimate, {plan.slowdown:+z.0%} in time"
