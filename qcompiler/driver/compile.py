"""One compile, from a model and options to a verified result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qcompiler.data.dataset import load_dataset
from qcompiler.data.image_flags import check_image_flags
from qcompiler.driver.destinations import check_compile
from qcompiler.driver.inspection import Inspector
from qcompiler.driver.pass_manager import run_passes, split_after
from qcompiler.driver.preflight import configured_target, idle_options
from qcompiler.driver.result import Result
from qcompiler.driver.searches.goals import reach_goals, require_metric
from qcompiler.driver.searches.rescue import rescue
from qcompiler.driver.searches.variants import search_variants
from qcompiler.driver.selection import GOALS, VARIANTS, choose_passes, is_chosen
from qcompiler.frontends.interface import change_interface
from qcompiler.frontends.load import read_source, to_graph
from qcompiler.frontends.roles import describe_inputs
from qcompiler.ir import Graph, Precision
from qcompiler.options.selectors import resolve_selectors
from qcompiler.options.table import Options
from qcompiler.passes.guard.guard import guard
from qcompiler.report.advice import advise
from qcompiler.report.compilation import Compilation
from qcompiler.report.ruin import refuse_ruined
from qcompiler.scoring.probes import without_probes
from qcompiler.scoring.reference import Reference
from qcompiler.support.files import scratch_folder
from qcompiler.support.progress import Progress
from qcompiler.target.target import Context, Pass, Stage, Target
from qcompiler.validation.gates import apply_gates, check_measurable
from qcompiler.validation.validate import validate


def compile_model(model: Any, options: Options, progress: Progress | None = None, folder: Path = Path()) -> Result:
    """Writes the reports and the output that the options name, in `folder`; the output only if every gate passes."""
    progress, target = progress or Progress(), configured_target(options)
    passes = choose_passes(target, options)
    inputs = check_compile(model, options, target, folder)
    with scratch_folder() as scratch:
        with progress.step("load"):
            graph, context = prepare(model, options, target, scratch)
        compilation = _compile(graph, passes, replace(context, progress=progress))
        context = compilation.context
        advise(compilation)
        if options.metric and not target.quantizes:  # nothing can be raised, so it is only a gate
            require_metric(compilation.graph, context)
        result = Result(compilation, inputs)
        for path in options.report:
            result.save_report(folder / path)
        apply_gates(compilation.validation, context)
    refuse_ruined(compilation)
    if options.output:
        result.save(folder / options.output)
    return result


def _compile(graph: Graph, passes: list[Pass], context: Context) -> Compilation:
    inspector, quantizes = Inspector(context), context.target.quantizes
    early, later = split_after(Stage.CALIBRATE, passes)
    run_passes(graph, early, context, inspector.after_pass)
    if quantizes and is_chosen(VARIANTS, context.options):
        with inspector.timed(VARIANTS.name):
            later, context = search_variants(graph, later, context)
    planning, finishing = split_after(Stage.GUARD, later)
    run_passes(graph, planning, context, inspector.after_pass)
    if quantizes and is_chosen(GOALS, context.options):
        with inspector.timed(GOALS.name):
            reach_goals(graph, finishing, context)
    compilation = _finish(graph, finishing, context, inspector, rescuable=any(s.name == guard.name for s in passes))
    if compilation.rescuable and compilation.validation.measured:
        return _rescued(compilation, finishing, inspector)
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


def _rescued(first: Compilation, finishing: list[Pass], inspector: Inspector) -> Compilation:
    context, graph = first.context, first.planned.copy()
    before = min(score.sqnr_db for score in first.validation.measured)
    with inspector.timed("rescue"):
        found = rescue(graph, finishing, context, before)
    if found is None:
        return first
    second, (raised, plan) = _finish(graph, finishing, context, inspector, rescuable=True), found
    after = min(score.sqnr_db for score in second.validation.measured)
    figures = (
        "on synthetic inputs it was ruined" if second.validation.drawn else f"{before:.1f} dB became {after:.1f} dB"
    )
    context.notes.append(
        f"{raised}: {figures}, for {second.size / first.size - 1:+z.0%} in size and, by estimate, "
        f"{plan.slowdown:+z.0%} in time"
    )
    return second


def prepare(model: Any, options: Options, target: Target, scratch: Path) -> tuple[Graph, Context]:
    source = read_source(model, options)
    graph, gone = to_graph(source, options)
    selections = resolve_selectors(graph, options)
    model_inputs = describe_inputs(graph)
    asks_static = options.keep_int8 or options.keep_int16
    data = load_dataset(model_inputs, options, scratch, Precision.INT8 if asks_static else target.scheme.precision)
    check_image_flags(model_inputs, options, data.fit.from_images or data.validation.from_images)
    interface = change_interface(graph, model_inputs, options)
    context = Context(
        options,
        target,
        replace(data, model_inputs=model_inputs, adapt=interface.adapt),
        Reference(source, gone, interface),
        selections,
    )
    check_measurable(context)
    context.notes.extend(idle_options(model, options, target))
    if options.channels_last and not interface.changes:
        context.notes.append("--channels-last has no effect: no input or output is a channels-first image")
    for warning in dict.fromkeys((*data.fit.warnings, *data.validation.warnings)):
        context.warn(warning)
    return graph, context
