"""Writing to a terminal."""

import sys
from collections.abc import Iterable

from qcompiler.support.text import printable


def titled(title: str, rows: Iterable[tuple[str, str]], width: int = 9) -> str:
    """A title, and under it texts with their labels."""
    return "\n".join([title, *(f"  {label:{width - 1}} {text}" for label, text in rows)])


def say(text: str, error: bool = False) -> None:
    print(printable(text), file=sys.stderr if error else sys.stdout, flush=True)
