"""Judging trials in another process, since a kernel may abort or hang."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tests.fuzz.devices import judge_on_device
from tests.fuzz.oracle import Outcome, judge

_SECONDS = 120


class Worker:
    """One process, started again whenever it dies."""

    def __init__(self, on_device=False):
        self._pool, self._judge = None, judge_on_device if on_device else judge

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()

    def call(self, function, *arguments):
        """The function's result, or None if it killed the process."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.fuzz.trials", "tests.fuzz.oracle", "qcompiler.driver.compile"])
        self._pool = self._pool or ProcessPoolExecutor(1, context, _silence)
        try:
            return self._pool.submit(_timed, function, *arguments).result()
        except BrokenProcessPool:
            self._pool.shutdown()
            self._pool = None
            return None

    def judge(self, trial):
        return self.call(self._judge, trial) or Outcome("failed", "the process died")


def _silence():
    """The runtimes log to the process's own streams."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _timed(function, *arguments):
    signal.alarm(_SECONDS)
    try:
        return function(*arguments)
    finally:
        signal.alarm(0)
