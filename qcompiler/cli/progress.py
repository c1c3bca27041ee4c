"""Progress on stderr: a bar in a terminal, lines under -v, and nothing in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from qcompiler.cli.terminal import say
from qcompiler.support.progress import Progress
from qcompiler.support.text import printable


class _Lines(Progress):
    def show(self, label: str, done: int = 0, total: int | None = None) -> None:
        if not done:
            self.log(label + (f" {done}/{total}" if total else ""))

    def log(self, line: str) -> None:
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
        self.bar.update(self.task, description=printable(line))


@contextmanager
def terminal_progress(quiet: bool, verbose: bool) -> Iterator[Progress]:
    if quiet or verbose or not sys.stderr.isatty():
        yield _Lines() if verbose and not quiet else Progress()
        return
    progress = _Bar()
    with progress.bar:
        yield progress
