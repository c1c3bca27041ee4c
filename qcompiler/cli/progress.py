"""Progress on stderr: a bar in a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from qcompiler.cli.terminal import say
from qcompiler.support.progress import Progress
from qcompiler.support.text import printable

_SECONDS_BETWEEN_LINES = 10


class _Lines(Progress):
    def __init__(self, verbose: bool) -> None:
        self.verbose, self.last = verbose, time.monotonic()

    def show(self, label: str, done: int = 0, total: int | None = None) -> None:
        if (self.verbose and not done) or time.monotonic() - self.last > _SECONDS_BETWEEN_LINES:
            self.log(label + (f" {done}/{total}" if total else ""))

    def log(self, line: str) -> None:
        self.last = time.monotonic()
        say(line, error=True)


class _Bar(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
        )
        self.bar = progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True
        )
        self.task = self.bar.add_task("", total=None)

    def show(self, label: str, done: int = 0, total: int | None = None) -> None:
        self.bar.update(self.task, description=label, completed=done, total=total or 1)

    def log(self, line: str) -> None:
        self.bar.console.print(printable(line), markup=False, emoji=False, highlight=False)


@contextmanager
def terminal_progress(quiet: bool, verbose: bool) -> Iterator[Progress]:
    if quiet or verbose or not sys.stderr.isatty():
        yield Progress() if quiet else _Lines(verbose)
        return
    progress = _Bar()
    with progress.bar:
        yield progress
