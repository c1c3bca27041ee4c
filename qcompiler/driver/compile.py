"""One compile, from a model and options to a verified result."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from qcompiler.analysis.store import keeping_analyses, users_store
from qcompiler.data.dataset import load_dataset
from qcompiler.data.image_flags import check_image_flags, with_implied_flags
from qcompiler.driver.destinations import check_compile
from qcompiler.driver.fixes import try_fixes, wants_fixes
from qcompiler.driver.preflight import configured_target, idle_options
from qcompiler.driver.result import Result, publish
from qcompiler.driver.searches.goals import require_metric
from qcompiler.driver.selection import choose_passes
from qcompiler.driver.stages import run_stages
from qcompiler.frontends.interface import change_interface
from qcompiler.frontends.load import read_source, to_graph
from qcompiler.frontends.roles import describe_inputs
from qcompiler.ir import Graph, Precision
from qcompiler.options.selectors import resolve_selectors
from qcompiler.options.table import Options
from qcompiler.report.advice import advise
from qcompiler.report.provenance import Provenance
from qcompiler.report.ruin import describe_broken_promise, describe_ruin
from qcompiler.report.toolchain import toolchain
from qcompiler.scoring.reference import Reference
from qcompiler.scoring.remembered import Remembered
from qcompiler.support.files import scratch_folder
from qcompiler.support.parallel import one_blas_thread
from qcompiler.support.progress import Progress
from qcompiler.target.blame import doubting_plugins
from qcompiler.target.target import Context, Target
from qcompiler.tasks.exam import set_exam
from qcompiler.validation.gates import Findings, check_measurable


def compile_model(model: Any, options: Options, progress: Progress | None = None, folder: Path = Path()) -> Result:
    """Writes the reports and the output that the options name, in `folder`; the output only if every gate passes."""
    result, findings = compile_unjudged(model, options, progress, folder)
    refusal = findings.refusal(options)
    publish(result, options, folder, refusal)
    if refusal:
        raise refusal
    return result


def compile_unjudged(
    model: Any, options: Options, progress: Progress | None = None, folder: Path = Path()
) -> tuple[Result, Findings]:
    """Writes nothing and applies no gate, so that a build can keep the result and judge it by other gates later."""
    progress, target = progress or Progress(), configured_target(options)
    passes = choose_passes(target, options)
    inputs = check_compile(model, options, target, folder)
    store = users_store(cache(toolchain))
    with scratch_folder() as scratch, doubting_plugins(options), one_blas_thread(), keeping_analyses(store):
        with progress.step("load"):
            graph, context = prepare(model, options, target, scratch)
            provenance = Provenance(model, context)
        prepared, source = replace(context, progress=progress), graph.copy() if wants_fixes(options) else None
        compilation = run_stages(graph, passes, prepared)
        context = compilation.context
        advise(compilation)
        compilation.fixes = try_fixes(model, source, prepared, compilation) if source else []
        if options.metric and not target.quantizes:  # nothing can be raised, so it is only a gate
            require_metric(compilation.graph, context)
        faults = describe_ruin(compilation), describe_broken_promise(compilation)
        findings = Findings.of(compilation.validation, context, compilation.size, *faults)
    return Result(compilation, inputs, provenance), findings


def prepare(model: Any, options: Options, target: Target, scratch: Path) -> tuple[Graph, Context]:
    source = read_source(model, options)
    graph, gone = to_graph(source, options)
    given, options = options, with_implied_flags(options, graph.metadata)
    selections = resolve_selectors(graph, options)
    model_inputs = describe_inputs(graph)
    asks_static = options.keep_int8 or options.keep_int16
    data = load_dataset(model_inputs, options, scratch, Precision.INT8 if asks_static else target.scheme.precision)
    check_image_flags(model_inputs, options, data.fit.from_images or data.validation.from_images)
    interface = change_interface(graph, model_inputs, options)
    data, reference = (
        replace(data, model_inputs=model_inputs, adapt=interface.adapt),
        Reference(source, gone, interface, remembered=Remembered(scratch)),
    )
    context = Context(options, target, data, reference, selections, set_exam(graph, data, reference, options))
    if options is not given:
        context.notes.append(f"pictures are prepared as Ultralytics does: --mean 0 --std 255 --resize {options.resize}")
    check_measurable(context)
    context.notes.extend(idle_options(model, options, target))
    if options.channels_last and not interface.changes:
        context.notes.append("--channels-last has no effect: no input or output is a channels-first image")
    for warning in dict.fromkeys((*data.fit.warnings, *data.validation.warnings)):
        context.warn(warning)
    return graph, context
