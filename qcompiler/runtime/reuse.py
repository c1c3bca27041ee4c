"""Keeping a runtime's process between the files of one compile, since a start takes as long as many samples."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from qcompiler.runtime.artifact import Runner
from qcompiler.runtime.process import RuntimeProcess

_LARGEST_FILE = 1 << 26  # bytes. A process does not give back all the memory that a file took
_Waiting = defaultdict[Path, list[RuntimeProcess]]  # by the runner's script
_waiting: ContextVar[_Waiting | None] = ContextVar("waiting", default=None)


@contextmanager
def keeping_processes() -> Iterator[None]:
    """They end with the block, unless an outer one keeps them."""
    if _waiting.get() is not None:
        yield
        return
    token = _waiting.set(waiting := _Waiting(list))
    try:
        yield
    finally:
        _waiting.reset(token)
        for process in itertools.chain(*waiting.values()):
            process.close()


def start_ahead(runner: Runner | None, files: int = 1) -> None:
    """So that a process is ready for each of so many files, which will run at the same time."""
    if runner and runner.stateless and (waiting := _waiting.get()) is not None:
        for _ in range(len(waiting[runner.script]), files):
            waiting[runner.script].append(process := RuntimeProcess())
            process.warm_up(runner)


@contextmanager
def process_for(runner: Runner, file_size: int) -> Iterator[RuntimeProcess]:
    waiting = _waiting.get() if runner.stateless else None
    spares = [] if waiting is None else waiting[runner.script]
    with ExitStack() as stack:
        yield (process := stack.enter_context(spares.pop() if spares else RuntimeProcess()))
        if waiting is not None and process.idle and file_size <= _LARGEST_FILE:
            spares.append(process)
            stack.pop_all()
