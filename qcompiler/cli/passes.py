"""qcompile passes"""

from argparse import Namespace

from qcompiler._registry import load_target
from qcompiler.cli.parsing import Parser, options_of
from qcompiler.cli.terminal import say


def make_parser() -> Parser:
    parser = Parser("passes")
    parser.add_options(["target", "opt_level"])
    return parser


def run(given: Namespace) -> int:
    options = options_of(given)
    for step in load_target(options.target).passes:
        if given.opt_level is None or step.level <= options.opt_level:
            say(f"{step.name:24} -O{step.level}  {step.stage.name.lower():13} {step.summary}")
    return 0
