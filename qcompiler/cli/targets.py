"""qcompile targets"""

from argparse import Namespace

from qcompiler.cli.parsing import Parser
from qcompiler.cli.terminal import say
from qcompiler.support.errors import CompileError
from qcompiler.target.registry import load_target, target_names


def make_parser() -> Parser:
    return Parser("targets")


def run(given: Namespace) -> int:
    from qcompiler.driver.selection import declared_options

    for name in target_names():
        try:
            target = load_target(name)
        except CompileError as error:
            say(f"warning: {error}", error=True)
            continue
        say(f"{name:19} {target.summary}")
        for option in declared_options(target):
            say(f"{'':21} {option.describe()}")
    return 0
