"""Show that the tests notice the loss of any optional pass: `python -m tests.without_each_pass [PASS...]`.

Each pass in turn is made to do nothing, and its tests run until one fails. Exits 1 if some pass is not missed.
"""

import multiprocessing
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from qcompiler.target.registry import load_target

TESTS = Path(__file__).parent


def optional_passes():
    """By name. Targets may hold their own copies of one pass."""
    found = {}
    for entry in entry_points(group="qcompiler.backends"):
        for step in load_target(entry.name).passes:
            if step.level > 0:
                found.setdefault(step.name, []).append(step)
    return found


def _tests_of(step):
    """The folder that mirrors the pass's own, with the file of the same name first."""
    *folders, module = step.run.__module__.split(".")[1:]
    return sorted(TESTS.joinpath(*folders).glob("test_*.py"), key=lambda path: (path.stem != f"test_{module}", path))


class _FirstFailure:
    name = None

    def pytest_runtest_logreport(self, report):
        if report.failed and report.when == "call":
            self.name = self.name or report.nodeid


def _failure_without(name):
    copies, failure = optional_passes()[name], _FirstFailure()
    files = _tests_of(copies[0])
    for step in copies:
        object.__setattr__(step, "run", lambda graph, context: None)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    pytest.main(["-x", "-p", "no:cacheprovider", *map(str, files)], plugins=[failure])
    return failure.name


def main():
    names, all_missed = sys.argv[1:] or list(optional_passes()), True
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for name, failure in zip(names, pool.imap(_failure_without, names)):
            print(f"{name:28} {failure or 'NO TEST FAILS'}", flush=True)
            all_missed = all_missed and failure is not None
    return 0 if all_missed else 1


if __name__ == "__main__":
    sys.exit(main())
