"""The options that a plugin declares for itself. Users give them as `--plugin-option NAME=VALUE`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from qcompiler.options import values
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError, first_line, nearest

T = TypeVar("T")


def _truth(text: str) -> bool:
    return values.choice("true", "false")(text.lower()) == "true"


def _whole(text: str) -> int:
    if not values.number(text).is_integer():
        raise ValueError(f"expected a whole number, not {text!r}")
    return int(text) if text.isdecimal() else int(float(text))


_READERS: dict[Any, Callable[[str], Any]] = {bool: _truth, int: _whole, float: values.number}


@dataclass(frozen=True)
class Option(Generic[T]):
    """`kind` is bool, int, float, str, a tuple of the words allowed, or a function of text that raises ValueError."""

    name: str
    kind: Callable[[str], T] | tuple[T, ...]
    default: T
    help: str

    def of(self, options: Options) -> T:
        """Its value in this compile."""
        text = dict(options.plugin_option).get(self.name)
        if text is None:
            return self.default
        kind = self.kind
        read = values.choice(*map(str, kind)) if isinstance(kind, tuple) else _READERS.get(kind, kind)
        try:
            value = read(text)
        except Exception as error:  # a plugin's reader may be any function
            raise UsageError(f"--plugin-option {self.name}: {first_line(error)}") from error
        return next(each for each in kind if str(each) == value) if isinstance(kind, tuple) else cast(T, value)

    def describe(self) -> str:
        choices = f" ({'|'.join(map(str, self.kind))})" if isinstance(self.kind, tuple) else ""
        default = "" if self.default is None else f"; default: {values.as_text(self.default)}"
        return f"--plugin-option {self.name}=VALUE{choices}: {self.help}{default}"


def check_plugin_options(declared: Iterable[Option[Any]], options: Options) -> None:
    """Refuse a name that nothing declares, and a value that its option cannot read."""
    names = []
    for option in declared:
        option.of(options)
        names.append(option.name)
    for name, _ in options.plugin_option:
        if name not in names:
            raise UsageError(f"--plugin-option: {options.target} has no option '{name}'. {nearest(name, names)}")
