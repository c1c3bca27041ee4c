"""Progress on long steps. This class shows nothing; the command line has one that draws."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Progress:
    def show(self, label: str, done: int = 0, total: int | None = None) -> None:
        """Called as work advances."""

    def log(self, line: str) -> None:
        """Called for a line that -v shows."""

    @contextmanager
    def step(self, label: str) -> Iterator[None]:
        self.show(label)
        yield

    def track(self, label: str, items: Iterable[T], total: int) -> Iterator[T]:
        for done, item in enumerate(items):
            self.show(label, done, total)
            yield item
