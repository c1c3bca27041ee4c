"""Writing to a terminal. Names from a model may hold anything, and must stay text."""

import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """With control characters, escape sequences among them, spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def titled(title: str, rows: Iterable[tuple[str, str]], width: int = 9) -> str:
    """A title, and under it texts with their labels."""
    return "\n".join([title, *(f"  {label:{width - 1}} {text}" for label, text in rows)])


def say(text: str, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
