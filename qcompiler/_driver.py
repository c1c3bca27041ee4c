"""One compile, from a model and options to a verified result."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from qcompiler._errors import CompileError, UsageError
from qcompiler._files import scratch_folder
from qcompiler._inspection import Inspector
from qcompiler._options import SPECS, Options
from qcompiler._pass_manager import Context, choose_passes, run_passes
from qcompiler._progress import Progress
from qcompiler._registry import load_target
from qcompiler._result import Result
from qcompiler._selectors import resolve_selectors
from qcompiler._target import Target
from qcompiler.calibration.dataset import load_dataset
from qcompiler.calibration.images import unit_warning
from qcompiler.frontends.interface import change_interface
from qcompiler.frontends.load import read_source, to_graph
from qcompiler.frontends.roles import describe_inputs
from qcompiler.ir import Graph, Precision
from qcompiler.report.advice import advise
from qcompiler.report.compilation import Compilation
from qcompiler.verify.judge import Judge
from qcompiler.verify.verdict import apply_gates, check_measurable, verify


def compile_model(model: Any, options: Options, progress: Progress | None = None, folder: Path = Path()) -> Result:
    """Writes the reports and the output that the options name, in `folder`; the output only if every gate passes."""
    progress, target = progress or Progress(), configured_target(options)
    passes = choose_passes(target, options)
    _check_outputs(model, options, folder)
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
        result = Result(compilation)
    for path in options.report:
        result.save_report(folder / path)
    apply_gates(verdict, context)
    if options.output:
        result.save(folder / options.output)
    return result


def configured_target(options: Options) -> Target:
    target = load_target(options.target)
    for name in ("consumer", "opset", "runtime_version"):
        if getattr(options, name) is not None and name not in target.options:
            raise UsageError(f"{SPECS[name].flags[-1]} does not apply to {target.name}")
    scheme = target.scheme
    if options.weights == "per-channel" and not scheme.per_channel:
        raise UsageError(f"{target.name} has only per-tensor weights; use --target tflite-int8 for per-channel ones")
    if options.activations == "asymmetric" and (scheme.symmetric or scheme.precision is Precision.INT16):
        raise UsageError(f"{target.name} has only symmetric activations")
    integers = {
        "--integer-only": options.integer_only,
        "--io, --input-type or --output-type": {options.io, options.input_type, options.output_type} - {None, "float"},
        "--keep-int8 or --keep-int16": (options.keep_int8 or options.keep_int16) and not target.quantizes,
    }
    if not scheme.precision.static and (asked := [flag for flag, given in integers.items() if given]):
        raise UsageError(f"{target.name} keeps activations in float, so {asked[0]} cannot ask for integers")
    if target.integer_only and (options.keep_float or options.fixed_range == "float"):
        flag = "--keep-float" if options.keep_float else "--fixed-range float"
        raise UsageError(f"{target.name} runs no float ops, so {flag} cannot apply; try --keep-int16")
    scheme = replace(
        scheme,
        per_channel=scheme.per_channel and options.weights != "per-tensor",
        symmetric=scheme.symmetric or options.activations == "symmetric",
    )
    target = replace(target, scheme=scheme, integer_only=target.integer_only or options.integer_only)
    return target.configure(target, options) if target.configure else target


def prepare(model: Any, options: Options, target: Target, scratch: Path) -> tuple[Graph, Context]:
    source = read_source(model, options)
    graph, gone = to_graph(source, options)
    selections = resolve_selectors(graph, options)
    ports = describe_inputs(graph)
    data = load_dataset(ports, options, scratch, target.scheme.precision.static or bool(selections))
    interface = change_interface(graph, ports, options)
    context = Context(
        options, target, replace(data, ports=ports, adapt=interface.adapt), Judge(source, gone, interface), selections
    )
    check_measurable(context)
    if warning := unit_warning(options):
        context.warn(warning)
    return graph, context


def _check_outputs(model: Any, options: Options, folder: Path) -> None:
    for path in (folder / name for name in (options.output, *options.report) if name):
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name the file to write")
        inputs = [
            given
            for given in (model, options.calib, options.eval, options.labels)
            if isinstance(given, str | os.PathLike)
        ]
        if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
            raise UsageError(f"{path} is an input of this compile; name another file to write")
        parent = next(parent for parent in path.absolute().parents if parent.exists())
        if not parent.is_dir():
            raise UsageError(f"cannot write {path}: {parent} is not a folder")
        if not os.access(parent, os.W_OK) and not path.is_char_device():
            raise CompileError(f"cannot write {path}: {parent} is read-only")
