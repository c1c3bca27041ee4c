"""Running a compiled file in a child process."""

import importlib.util
import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from qcompiler._errors import CompileError
from qcompiler._files import NO_ROOM, scratch_folder
from qcompiler._limits import MAX_RUN_SECONDS
from qcompiler._processes import cause_of_death, python_child
from qcompiler._target import Runner
from qcompiler.calibration.ports import Feeds

_LONGEST_WAIT = 2_000_000  # seconds; the system counts a wait in milliseconds, in 31 bits


class RuntimeFailure(CompileError):
    """The runtime refused the file, or died on it."""


def available(runner: Runner | None) -> bool:
    return runner is not None and (runner.requires is None or importlib.util.find_spec(runner.requires) is not None)


def nearest_installed(runner: Runner | None) -> Runner | None:
    while runner is not None and not available(runner):
        runner = runner.fallback
    return runner


@contextmanager
def running(runner: Runner, model: Path, samples: Iterable[Feeds], outputs: Sequence[str]) -> Iterator[Iterator[Feeds]]:
    """Start the child and give its results, one a sample. The caller can work until it asks for the first."""
    with scratch_folder() as folder:
        inputs, count = list[str](), 0
        for feeds in samples:
            np.savez(folder / f"{count}.npz", *feeds.values())
            inputs, count = list(feeds), count + 1
        (folder / "names.json").write_text(json.dumps({"inputs": inputs, "outputs": list(outputs), "count": count}))
        with python_child(Path(__file__).with_name("child.py"), [runner.script, model, folder], folder) as child:
            yield _results(child, runner, folder, outputs, count)


def _results(
    child: "subprocess.Popen[bytes]", runner: Runner, folder: Path, outputs: Sequence[str], count: int
) -> Iterator[Feeds]:
    try:
        log, _ = child.communicate(timeout=min(MAX_RUN_SECONDS * (count + 1), _LONGEST_WAIT))
    except subprocess.TimeoutExpired:
        raise RuntimeFailure(f"{runner.name} runs past the limit of {MAX_RUN_SECONDS} s for each sample") from None
    if (status := child.returncode) in NO_ROOM:  # no fault of the model's
        raise OSError(status, os.strerror(status))
    if status:
        action = "run" if (folder / "loaded").exists() else "load"
        raise RuntimeFailure(f"{runner.name} cannot {action} the compiled model: {cause_of_death(status, log)}")
    for index in range(count):
        with np.load(folder / f"{index}.out.npz") as results:
            yield {name: results[f"arr_{i}"] for i, name in enumerate(outputs)}
