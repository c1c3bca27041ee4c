"""Whether activations can have static scales. These need real samples or stated ranges: no range is guessed."""

from qcompiler.ir import Graph, Precision, ops
from qcompiler.options.table import is_given, option_flag
from qcompiler.support.errors import UsageError, listing
from qcompiler.target.target import Context

_STATIC_FLAGS = (
    "integer_only",
    "int8_only",
    "keep_int8",
    "keep_int16",
    "pixel_input",
    "activations",
    "ranges",
    "fixed_range",
)


def usual_precision(graph: Graph, context: Context) -> Precision:
    """The target's, unless there is nothing to calibrate on and integer weights alone will do."""
    usual, assumed = context.target.scheme.precision, context.data.assumed
    unknown = assumed is not None and bool(assumed.guessed or assumed.bounded)
    return Precision.DYNAMIC if usual.static and unknown and not (graph.prequantized or _insists(context)) else usual


def require_ranges(context: Context) -> None:
    """Called when some tensor needs a scale that the source does not give."""
    if context.data.assumed and (guessed := context.data.assumed.guessed):
        raise UsageError(
            f"{_insists(context) or 'this model'} needs static scales, and nothing says what range "
            f"{listing(map(repr, guessed))} {'has' if len(guessed) == 1 else 'have'}. A guess would ruin the file.\n"
            "Give real samples with --calib; or state the range, with --input-range NAME=LO,HI or, for an image, "
            "--mean and --std."
        )


def describe_uncalibrated(context: Context) -> str:
    assumed = context.data.assumed
    assert assumed is not None
    return (
        f"with no data and no range for {listing(map(repr, assumed.guessed + assumed.bounded))}, this file has int8 "
        "weights, and activations that are scaled at run time or left in float; --calib gives it static scales"
    )


def _insists(context: Context) -> str | None:
    """The flag or target that cannot do without static scales."""
    options, target = context.options, context.target
    if name := next((name for name in _STATIC_FLAGS if is_given(options, name)), None):
        return option_flag(name)
    if {options.io, options.input_type, options.output_type} - {None, "float"}:
        return "an integer input or output"
    layers = [target.rules[op] for op in ops.OUTPUT_CHANNEL_AXIS if op in target.rules]
    dynamic = any(Precision.DYNAMIC in rule.precisions for rule in layers)
    return None if dynamic and not target.integer_only else target.name
