"""The errors that users see, and helpers for wording them."""

import difflib
from collections.abc import Iterable


class CompileError(Exception):
    """This model cannot be compiled as asked. The base of all qcompiler's errors."""

    exit_status = 1


class UsageError(CompileError):
    """Bad options, or an input that cannot be read."""

    exit_status = 2


class InternalError(CompileError):
    """The compiler broke one of its own rules."""

    @property
    def cause(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.cause}\nThis is a bug in qcompiler: please report it with the output of -v."


class PluginError(CompileError):
    """A plugin's code failed, or broke the compiler's rules. The message names the plugin."""


class Unsupported(Exception):
    """Raised by a rewrite that cannot handle a node. The caller adds the node's name."""


def as_failure(error: Exception) -> CompileError:
    """Any exception, as the error that the user should see."""
    if isinstance(error, CompileError):
        return error
    if isinstance(error, MemoryError):
        return CompileError("out of memory. Smaller inputs (--shape) or a lower -O level need less.")
    if isinstance(error, OSError):
        return CompileError(first_line(error))
    return InternalError(f"{type(error).__name__}: {first_line(error)}")


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the valid choices closest to a mistyped one."""
    known = list(dict.fromkeys(choices))
    close = difflib.get_close_matches(word, known, n=3, cutoff=0.6)
    if not close and len(known) <= 12:
        return f"Choose from: {', '.join(known)}." if known else "There is none to choose from."
    return f"Nearest: {', '.join(close or difflib.get_close_matches(word, known, n=3, cutoff=0))}."


def first_line(error: BaseException) -> str:
    """A library's message, cut to what fits in one of ours."""
    return " ".join(str(error).split())[:400] or type(error).__name__


def listing(items: Iterable[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    names = list(dict.fromkeys(items))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def by_cause(causes: Iterable[tuple[str, str]]) -> str:
    """From pairs of a node's label and a cause: an indented line for each cause, with its nodes."""
    labels: dict[str, list[str]] = {}
    for label, cause in causes:
        labels.setdefault(cause, []).append(label)
    return "".join(f"\n  {listing(names, 20)}: {cause}" for cause, names in labels.items())
