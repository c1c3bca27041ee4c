"""One compile, from a model and options to a verified result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qcompiler._destinations import check_compile
from qcompiler._files import scratch_folder
from qcompiler._inspection import Inspector
from qcompiler._options import Options
from qcompiler._pass_manager import Context, Pass, Stage, choose_passes, run_passes
from qcompiler._preflight import configured_target, idle_options
from qcompiler._progress import Progress
from qcompiler._result import Result
from qcompiler._selectors import resolve_selectors
from qcompiler._target import Target
from qcompiler.calibration.dataset import load_dataset
from qcompiler.calibration.image_flags import check_image_flags
from qcompiler.frontends.interface import change_interface
from qcompiler.frontends.load import read_source, to_graph
from qcompiler.frontends.roles import describe_inputs
from qcompiler.ir import Graph, Precision
from qcompiler.passes.guard.goals import require_metric
from qcompiler.passes.guard.guard import guard
from qcompiler.passes.guard.rescue import rescue
from qcompiler.report.advice import advise
from qcompiler.report.compilation import Compilation
from qcompiler.report.ruin import refuse_ruined
from qcompiler.verify.gates import apply_gates, check_measurable
from qcompiler.verify.judge import Judge
from qcompiler.verify.verdict import verify


def compile_model(model: Any, options: Options, progress: Progress | None = None, folder: Path = Path()) -> Result:
    """Writes the reports and the output that the options name, in `folder`; the output only if every gate passes."""
    progress, target = progress or Progress(), configured_target(options)
    passes = choose_passes(target, options)
    inputs = check_compile(model, options, target, folder)
    with scratch_folder() as scratch:
        with progress.step("load"):
            graph, context = prepare(model, options, target, scratch)
        context.progress, context.pending = progress, list(passes)
        compilation = _finish(graph, context, Inspector(graph, context), passes)
        if compilation.rescuable and compilation.verdict.measured:
            compilation = _rescued(compilation, passes)
        advise(compilation)
        if options.metric and not target.quantizes:  # nothing can be raised, so it is only a gate
            require_metric(compilation.graph, context)
        result = Result(compilation, inputs)
        for path in options.report:
            result.save_report(folder / path)
        apply_gates(compilation.verdict, context)
    refuse_ruined(compilation)
    if options.output:
        result.save(folder / options.output)
    return result


def _finish(graph: Graph, context: Context, inspector: Inspector, passes: list[Pass]) -> Compilation:
    """Run the pending passes, then write the file and verify it."""
    run_passes(graph, context, inspector.after_pass)
    with inspector.timed("emit"):
        artifact = context.target.emit(context.judge.without_probes(graph), context)
    with inspector.timed("verify"):
        verdict = verify(artifact, graph, inspector.planned, context)
    return Compilation(graph, context, inspector, artifact, verdict, rescuable=guard in passes)


def _rescued(first: Compilation, passes: list[Pass]) -> Compilation:
    context, inspector, graph = first.context, first.inspector, first.inspector.planned.copy()
    before = min(score.sqnr_db for score in first.verdict.measured)
    context.pending = [step for step in passes if step.stage > Stage.GUARD]
    with inspector.timed("rescue"):
        found = rescue(graph, context, before)
    if found is None:
        return first
    inspector.resume(graph)
    second, (raised, plan) = _finish(graph, context, inspector, passes), found
    after = min(score.sqnr_db for score in second.verdict.measured)
    figures = "on synthetic inputs it was ruined" if second.verdict.drawn else f"{before:.1f} dB became {after:.1f} dB"
    context.notes.append(
        f"{raised}: {figures}, for {second.size / first.size - 1:+z.0%} in size and, by estimate, "
        f"{plan.slowdown:+z.0%} in time"
    )
    return second


def prepare(model: Any, options: Options, target: Target, scratch: Path) -> tuple[Graph, Context]:
    source = read_source(model, options)
    graph, gone = to_graph(source, options)
    selections = resolve_selectors(graph, options)
    ports = describe_inputs(graph)
    asks_static = options.keep_int8 or options.keep_int16
    data = load_dataset(ports, options, scratch, Precision.INT8 if asks_static else target.scheme.precision)
    check_image_flags(ports, options, data.fit.from_images or data.verdict.from_images)
    interface = change_interface(graph, ports, options)
    context = Context(
        options, target, replace(data, ports=ports, adapt=interface.adapt), Judge(source, gone, interface), selections
    )
    check_measurable(context)
    context.notes += idle_options(model, options, target)
    if options.channels_last and not interface.changes:
        context.notes.append("--channels-last has no effect: no input or output is a channels-first image")
    for warning in dict.fromkeys((*data.fit.warnings, *data.verdict.warnings)):
        context.warn(warning)
    return graph, context
