"""Checking, before any work, that the options suit the target."""

from dataclasses import replace

from qcompiler._errors import UsageError
from qcompiler._options import SPECS, Options
from qcompiler._registry import load_target
from qcompiler._target import Target
from qcompiler.ir import Precision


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
