"""Running a compiled file in a child process."""

import importlib.util
import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from qcompiler._errors import CompileError
from qcompiler._target import Runner
from qcompiler.calibration.ports import Feeds


class RuntimeFailure(CompileError):
    """The runtime refused the file, or died on it."""


def available(runner: Runner | None) -> bool:
    return runner is not None and (runner.requires is None or importlib.util.find_spec(runner.requires) is not None)


@contextmanager
def running(runner: Runner, model: Path, samples: Iterable[Feeds], outputs: Sequence[str]) -> Iterator[Iterator[Feeds]]:
    """Start the child and give its results, one a sample. The caller can work until it asks for the first."""
    with tempfile.TemporaryDirectory(prefix="qcompile-") as name:
        folder, inputs, count = Path(name), list[str](), 0
        for feeds in samples:
            np.savez(folder / f"{count}.npz", *feeds.values())
            inputs, count = list(feeds), count + 1
        (folder / "names.json").write_text(json.dumps({"inputs": inputs, "outputs": list(outputs), "count": count}))
        # -P keeps this folder's modules from shadowing the runtime's.
        command = [sys.executable, "-P", Path(__file__).with_name("child.py"), runner.script, model, folder]
        with (folder / "log").open("wb") as log:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)  # type: ignore[arg-type]
        try:
            yield _results(child, runner, folder, outputs, count)
        finally:
            child.kill()
            child.wait()


def _results(
    child: "subprocess.Popen[bytes]", runner: Runner, folder: Path, outputs: Sequence[str], count: int
) -> Iterator[Feeds]:
    if status := child.wait():
        log = (folder / "log").read_text(errors="replace").strip().splitlines()
        cause = f"it died of {signal.Signals(-status).name}" if status < 0 else (log or [f"status {status}"])[-1][:400]
        action = "run" if (folder / "loaded").exists() else "load"
        raise RuntimeFailure(f"{runner.name} cannot {action} the compiled model: {cause}")
    for index in range(count):
        with np.load(folder / f"{index}.out.npz") as results:
            yield {name: results[f"arr_{i}"] for i, name in enumerate(outputs)}
