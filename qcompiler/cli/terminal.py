"""Writing to a terminal."""

import sys
from collections.abc import Iterable

from qcompiler._text import printable


def titled(title: str, rows: Iterable[tuple[str, str]], width: int = 9) -> str:
    """A title, and under it texts with their labels."""
    return "\n".join([title, *(f"  {label:{width - 1}} {text}" for label, text in rows)])


def say(text: str, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
