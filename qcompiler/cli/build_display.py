"""A build as people see it: a line for each finished job and, in a terminal, a live table of the running ones."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from qcompiler.batch.build import Build
from qcompiler.batch.figures import Figures, describe_fallbacks, describe_task
from qcompiler.batch.job import Job
from qcompiler.batch.outcome import Outcome
from qcompiler.cli.terminal import say
from qcompiler.support.text import printable, size_text


@contextmanager
def showing(build: Build, quiet: bool, verbose: bool) -> Iterator[Callable[[Job, Outcome], None]]:
    """Gives the function to call as each job ends."""

    def finished(job: Job, outcome: Outcome) -> None:
        if outcome.ok and not quiet:
            facts = ", ".join([*_facts(outcome.figures), f"{outcome.seconds:.1f} s"])
            why = f": {'; '.join(outcome.reasons)}" if outcome.reasons else ""
            say(f"{outcome.status:8}{job.output} ({facts}){why}")
        for name, seconds in outcome.pass_seconds:
            say(f"{seconds:8.3f} s  {name}")
        for warning in (warning for warning in outcome.warnings if warning not in outcome.error):
            say(f"warning: {job.label}: {warning}", error=True)
        if not outcome.ok:
            say(f"{outcome.status:8}{job.label}: {outcome.error}", error=True)
        if outcome.log and verbose:
            say(outcome.log, error=True)

    if quiet or not sys.stdout.isatty():
        yield finished
        return
    started: dict[int, float] = {}
    with Live(
        console=Console(),
        get_renderable=lambda: _table(build, started),
        transient=True,
        redirect_stderr=sys.stderr.isatty(),
    ):
        yield finished


def _facts(figures: Figures) -> Iterator[str]:
    if figures.task:
        yield describe_task(figures.task)
    if figures.fallbacks and figures.fallbacks["count"]:
        yield describe_fallbacks(figures.fallbacks)
    if figures.size_bytes is not None:
        yield size_text(figures.size_bytes)
    if figures.sqnr_db:
        yield f"{min(figures.sqnr_db.values()):.1f} dB"


def _table(build: Build, started: dict[int, float]) -> Table:
    failed = sum(not outcome.ok for outcome in build.outcomes.copy().values())
    caption = f"{len(build.outcomes)} of {len(build.jobs)} done" + (f", {failed} failed" if failed else "")
    table = Table("running", "target", "time", caption=caption, caption_justify="left", box=None, min_width=40)
    now = time.monotonic()
    for index in sorted(build.running.copy()):
        cells = build.jobs[index].model, build.jobs[index].target, f"{now - started.setdefault(index, now):.0f} s"
        table.add_row(*(Text(printable(str(cell))) for cell in cells))
    return table
