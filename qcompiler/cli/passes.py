"""qcompile passes"""

from argparse import Namespace

from qcompiler.cli.parsing import Parser, options_of
from qcompiler.cli.terminal import say
from qcompiler.target.registry import load_target


def make_parser() -> Parser:
    parser = Parser("passes")
    parser.add_options(["target", "opt_level"])
    return parser


def run(given: Namespace) -> int:
    options = options_of(given)
    from qcompiler.driver.selection import Search, steps_of

    for step in steps_of(load_target(options.target)):
        if given.opt_level is None or step.level <= options.opt_level:
            stage = "driver" if isinstance(step, Search) else step.stage.name.lower()
            say(f"{step.name:26} -O{step.level}  {stage:13} {step.summary}")
    return 0
