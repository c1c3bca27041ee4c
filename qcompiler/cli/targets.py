"""qcompile targets"""

from argparse import Namespace

from qcompiler.cli.parsing import Parser
from qcompiler.cli.terminal import say
from qcompiler.support.errors import CompileError
from qcompiler.target.registry import load_target, target_names


def make_parser() -> Parser:
    return Parser("targets")


def run(given: Namespace) -> int:
    for name in target_names():
        try:
            say(f"{name:19} {load_target(name).summary}")
        except CompileError as error:
            say(f"warning: {error}", error=True)
    return 0
