"""qcompile compare SOURCE COMPILED"""

from argparse import Namespace
from pathlib import Path

from qcompiler.cli.parsing import Parser, options_of
from qcompiler.cli.terminal import say, titled

_DATA = ["eval", "calib", "calib_samples", "mean", "std", "bgr", "resize", "input_range"]
_INTERFACE = ["shape", "dim", "set_input", "outputs", "channels_last", "pixel_input"]


def make_parser() -> Parser:
    parser = Parser("compare", "--calib means the same as --eval here. --calib-samples defaults to 32.")
    parser.add_argument("source", metavar="SOURCE", type=Path, help="the float model; the two may be in either order")
    parser.add_argument("compiled", metavar="COMPILED", type=Path, help="an ONNX or TFLite file, from any tool")
    parser.add_options([*_DATA, *_INTERFACE, "fail_under", "strict"])
    return parser


def run(given: Namespace) -> int:
    options = options_of(given)

    from qcompiler.cli.summary import score_text
    from qcompiler.tools.comparison import compare, tell_apart
    from qcompiler.validation.gates import apply_gates

    source, file = tell_apart(given.source, given.compiled)
    validation, context = compare(source, file, options)
    rows = [*(("SQNR", score_text(score)) for score in validation.scores), ("checked", validation.basis)]
    say(titled(f"{file.path} against {source}", rows))
    apply_gates(validation, context)
    for warning in context.warnings:
        say(f"warning: {warning}", error=True)
    return 0
