"""The commands, and argument parsing that fails as the rest of the compiler does."""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from qcompiler.options.config import gather_options
from qcompiler.options.table import SPECS, Options
from qcompiler.support.errors import UsageError, nearest

# Each is a module of this package with `make_parser()` and `run(given) -> exit status`, as is `compile`.
COMMANDS = {
    "inspect": "show a file's interface, ops and scales, and the rules that it breaks",
    "compare": "score compiled files against their source, or against each other",
    "bench": "time a file, and show the ops that miss the fast kernels",
    "build": "compile many models for many targets, from a job file",
    "targets": "list the targets, plugins included",
    "passes": "list the passes and the levels that run them",
}
_COMPILE = "Quantize and compile a model, and verify the file on its runtime."


class _Once(argparse.Action):
    """A later -O or --target overrides an earlier one, as in other compilers. A second --calib is meant to add."""

    def __call__(self, parser: argparse.ArgumentParser, given: argparse.Namespace, value: Any, *_: Any) -> None:
        if getattr(given, self.dest) not in (None, value):
            parser.error(f"{self.option_strings[-1]} takes one path, and was given two")
        setattr(given, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str = "", epilog: str | None = None, usage: str | None = None) -> None:
        super().__init__(
            f"qcompile {command}".strip(),
            usage,
            COMMANDS[command] if command else _COMPILE,
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # an abbreviation would break when a flag is added
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1,1 is a value
        self.add_argument("-v", "--verbose", action="store_true", help="say more, and show tracebacks")
        self._has_rest = False

    def add_rest(self, metavar: str, help: str) -> None:
        """Any number of further arguments, as `rest`. Flags may come before and between them."""
        self.add_argument("rest", metavar=metavar, nargs="*", default=[], help=help)
        self._has_rest = True

    def add_options(self, names: Iterable[str] = SPECS) -> None:
        """Flags from the options table. Those not given stay None."""
        specs = {name: SPECS[name] for name in names}
        groups = {title: self.add_argument_group(title) for title in dict.fromkeys(s.group for s in specs.values())}
        for name, spec in specs.items():
            add = groups[spec.group].add_argument
            if spec.metavar:
                add(
                    *spec.flags,
                    dest=name,
                    metavar=spec.metavar,
                    action="append" if spec.repeats else _Once if spec.is_path and name != "output" else "store",
                    help=spec.help,
                )
            else:
                add(*spec.flags, dest=name, action="store_true", default=None, help=spec.help)

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        parsed, extra = self.parse_known_args(words)
        for word in extra:
            if word.startswith("-"):
                flag = word.partition("=")[0]
                raise UsageError(f"unknown flag {flag}. {nearest(flag, self._option_string_actions)}")
        if self._has_rest:
            parsed.rest = [*parsed.rest, *extra]
        elif extra:
            raise UsageError(f"unexpected argument '{extra[0]}'. Quote globs, and values with spaces.")
        return parsed

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def options_of(given: argparse.Namespace) -> Options:
    """From the flags that `add_options` added, over those of any --config."""
    flags = {name: value for name, value in vars(given).items() if name in SPECS or name == "config"}
    return gather_options(flags, {name: name for name in SPECS})


def checked(parse: Callable[[str], object]) -> Callable[[str], object]:
    """A value parser as a flag's `type`. argparse would hide the cause in a ValueError."""

    def read(word: str) -> object:
        try:
            return parse(word)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return read
