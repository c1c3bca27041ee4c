"""qcompile passes"""

from qcompiler._options import Options, parse_value
from qcompiler._registry import load_target
from qcompiler.cli.main import COMMANDS
from qcompiler.cli.parsing import Parser
from qcompiler.cli.terminal import say


def run(words: list[str]) -> int:
    parser = Parser("passes", COMMANDS["passes"])
    parser.add_options(["target", "opt_level"])
    given = parser.parse(words)
    level = 3 if given.opt_level is None else parse_value("opt_level", given.opt_level)
    for step in load_target(given.target or Options.target).passes:
        if step.level <= level:
            say(f"{step.name:24} -O{step.level}  {step.stage.name.lower():13} {step.summary}")
    return 0
