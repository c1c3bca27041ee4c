"""One compile, from a model and options to a verified result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qcompiler._destinations import check_compile
from qcompiler._files import scratch_folder
from qcompiler._inspection import Inspector
from qcompiler._options import Options
from qcompiler._pass_manager import Context, choose_passes, run_passes
from qcompiler._preflight import configured_target
from qcompiler._progress import Progress
from qcompiler._result import Result
from qcompiler._selectors import resolve_selectors
from qcompiler._target import Target
from qcompiler.calibration.dataset import load_dataset
from qcompiler.calibration.image_flags import check_image_flags
from qcompiler.frontends.interface import change_interface
from qcompiler.frontends.load import read_source, to_graph
from qcompiler.frontends.roles import describe_inputs
from qcompiler.ir import Graph
from qcompiler.report.advice import advise
from qcompiler.report.compilation import Compilation
from qcompiler.verify.judge import Judge
from qcompiler.verify.verdict import apply_gates, check_measurable, verify


def compile_model(model: Any, options: Options, progress: Progress | None = None, folder: Path = Path()) -> Result:
    """Writes the reports and the output that the options name, in `folder`; the output only if every gate passes."""
    progress, target = progress or Progress(), configured_target(options)
    passes = choose_passes(target, options)
    inputs = check_compile(model, options, target, folder)
    with scratch_folder() as scratch:
        with progress.step("load"):
            graph, context = prepare(model, options, target, scratch)
        context.progress, context.pending = progress, passes
        inspector = Inspector(graph, context)
        run_passes(graph, context, inspector.after_pass)
        with inspector.timed("emit"):
            artifact = target.emit(context.judge.without_probes(graph), context)
        with inspector.timed("verify"):
            verdict = verify(artifact, graph, context)
        compilation = Compilation(graph, context, inspector, artifact, verdict)
        advise(compilation)
        result = Result(compilation, inputs)
    for path in options.report:
        result.save_report(folder / path)
    apply_gates(verdict, context)
    if options.output:
        result.save(folder / options.output)
    return result


def prepare(model: Any, options: Options, target: Target, scratch: Path) -> tuple[Graph, Context]:
    source = read_source(model, options)
    graph, gone = to_graph(source, options)
    selections = resolve_selectors(graph, options)
    ports = describe_inputs(graph)
    data = load_dataset(ports, options, scratch, target.scheme.precision.static or bool(selections))
    check_image_flags(ports, options, data.fit.from_images or data.verdict.from_images)
    interface = change_interface(graph, ports, options)
    context = Context(
        options, target, replace(data, ports=ports, adapt=interface.adapt), Judge(source, gone, interface), selections
    )
    check_measurable(context)
    for warning in dict.fromkeys((*data.fit.warnings, *data.verdict.warnings)):
        context.warn(warning)
    return graph, context
