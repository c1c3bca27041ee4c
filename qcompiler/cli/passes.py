"""qcompile passes"""

from argparse import Namespace

from qcompiler.cli.parsing import Parser, options_of
from qcompiler.cli.terminal import say
from qcompiler.support.errors import CompileError
from qcompiler.target.registry import load_pass, load_target, pass_names


def make_parser() -> Parser:
    parser = Parser("passes")
    parser.add_options(["target", "opt_level", "add_pass"])
    return parser


def run(given: Namespace) -> int:
    options = options_of(given)
    from qcompiler.driver.selection import Search, added_passes, steps_of, with_passes

    for step in steps_of(with_passes(load_target(options.target), added_passes(options))):
        if given.opt_level is None or step.level <= options.opt_level:
            stage = "driver" if isinstance(step, Search) else step.stage.name.lower()
            say(f"{step.name:26} -O{step.level}  {stage:13} {step.summary}")
    if names := pass_names():
        say("\nPlugins' passes, for --add-pass:")
    for name in names:
        _list_installed(name)
    return 0


def _list_installed(name: str) -> None:
    try:
        step = load_pass(name)
    except CompileError as error:
        say(f"warning: {error}", error=True)
        return
    say(f"{name:31} {step.stage.name.lower():13} {step.summary}")
    for option in step.plugin_options:
        say(f"  {option.describe()}")
