"""Checking, before any work, that the options suit the target."""

import os
from dataclasses import replace
from typing import Any

import onnx

from qcompiler.ir import Precision
from qcompiler.options.table import Options, is_given, option_flag
from qcompiler.support.errors import UsageError
from qcompiler.target.registry import load_target
from qcompiler.target.target import Target


def configured_target(options: Options) -> Target:
    target = load_target(options.target)
    for name in ("consumer", "opset", "runtime_version"):
        if getattr(options, name) is not None and name not in target.options:
            raise UsageError(f"{option_flag(name)} does not apply to {target.name}")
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


def idle_options(model: Any, options: Options, target: Target) -> list[str]:
    """A note for each option that has nothing to act on. They are no errors, since one job serves many targets."""
    idle: dict[str, str] = {}
    if not (target.scheme.precision.static or options.keep_int8 or options.keep_int16):
        idle |= dict.fromkeys(("activations", "fixed_range", "ranges"), f"{target.name} has no static scales")
    if not target.quantizes:
        idle["weights"] = f"{target.name} has no integer weights"
    if options.input_type and options.output_type:
        idle["io"] = "--input-type and --output-type set both sides"
    if isinstance(model, str | os.PathLike | onnx.ModelProto):
        idle["example_inputs"] = "the model is already traced"
    return [f"{option_flag(name)} has no effect: {why}" for name, why in idle.items() if is_given(options, name)]
