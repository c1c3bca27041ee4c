"""The process that holds a runtime: child.py SCRATCH [SCRIPT]. It imports only numpy and the runtime, which may abort.

Each message names a folder in SCRATCH with job.json and the inputs 0.in, 1.in and so on. Results go beside them.
Each such file is arrays in the form of .npy, one after another: a zip's checksums would take as long as a model.
"""

import json
import runpy
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

_WARM_UP_RUNS, _FEWEST_RUNS, _SECONDS = 2, 5, 1.0
_DONE = "qcompiler: done"
_script = cache(runpy.run_path)


def _feeds(job: dict[str, Any], folder: Path, index: int) -> dict[str, Any]:
    with (folder / f"{index}.in").open("rb") as file:
        return {name: np.load(file) for name in job["inputs"]}


def save(file: BinaryIO, array: Any) -> None:
    """Through `write`, since numpy's own way to write a file loses the reason for a failure."""
    np.save(SimpleNamespace(write=file.write), array)


def _run(job: dict[str, Any], folder: Path) -> None:
    run = _script(job["script"])["load"](job["model"], *job["arguments"])
    (folder / "loaded").write_text(json.dumps(getattr(run, "facts", {})))
    milliseconds = []
    for index in range(job["count"]):
        feeds, start = _feeds(job, folder, index), time.perf_counter()
        results = run(feeds)
        milliseconds.append(1000 * (time.perf_counter() - start))
        try:
            with (folder / f"{index}.out").open("wb") as file:
                for name in job["outputs"]:
                    save(file, results[name])
        except OSError as error:
            sys.exit(error.errno)  # by which the parent tells a full disk from a bad model
        if index < job["count"] - 1:
            print(_DONE, flush=True)
    (folder / "result.json").write_text(json.dumps(milliseconds))


def _time(job: dict[str, Any], folder: Path) -> None:
    run, facts = _script(job["script"])["start"](job["model"], _feeds(job, folder, 0), job["threads"])
    for _ in range(_WARM_UP_RUNS):
        run()
    milliseconds: list[float] = []
    deadline = time.perf_counter() + (0 if job["runs"] else _SECONDS)
    while len(milliseconds) < (job["runs"] or _FEWEST_RUNS) or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        milliseconds.append(1000 * (time.perf_counter() - start))
    (folder / "result.json").write_text(json.dumps(facts | {"milliseconds": milliseconds}))


def serve(scratch: Path, messages: SimpleQueue[str]) -> None:
    while folder := scratch / messages.get():
        job = json.loads((folder / "job.json").read_text())
        {"run": _run, "time": _time}[job["task"]](job, folder)
        print(_DONE, flush=True)


if __name__ == "__main__":
    for script in sys.argv[2:]:
        with suppress(Exception):  # the first job will meet the fault again, and report it
            _script(script)
    serve(Path(sys.argv[1]), globals()["MESSAGES"])
