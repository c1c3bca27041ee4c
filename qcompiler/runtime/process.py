"""The one way to drive a runtime: jobs for a child process, where a kernel that aborts harms nothing."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.runtime.artifact import Runner
from qcompiler.runtime.child import save
from qcompiler.support.errors import CompileError
from qcompiler.support.files import NO_ROOM, scratch_folder
from qcompiler.support.limits import MAX_RUN_SECONDS
from qcompiler.support.processes import Child, cause_of_death, python_child

_DONE = b"qcompiler: done"  # as child.py prints it, for each sample but the last and then for the job


class RuntimeFailure(CompileError):
    """The runtime refused the file, or died on it."""


class RuntimeProcess(ExitStack):
    """It takes one job at a time until its `with` block ends. If a job kills the child, the next starts another."""

    _child: Child | None = None
    facts: Mapping[str, Any] = {}  # what the last runner to give results said of its file
    idle = True  # the child has no job

    def run(
        self,
        runner: Runner,
        model: Path,
        samples: Iterable[Feeds],
        outputs: Sequence[str],
        times: list[float] | None = None,
    ) -> Iterator[Feeds]:
        """The outputs for each sample as the child gets them, all to be taken before another job.

        The milliseconds of each go to `times`.
        """
        settings = {"outputs": list(outputs), "arguments": runner.arguments}
        folder, count = self._submit("run", runner.script, model, samples, settings)

        def wait(seconds: float) -> None:
            if cause := self._wait(runner.name, seconds):
                action = "run" if (folder / "loaded").exists() else "load"
                raise RuntimeFailure(f"{runner.name} cannot {action} the compiled model: {cause}")

        def results() -> Iterator[Feeds]:
            for index in range(max(count, 1)):
                wait(MAX_RUN_SECONDS * (1 if index else 2))
                if not index:
                    self.facts = json.loads((folder / "loaded").read_text())
                self.idle = index >= count - 1
                if self.idle and times is not None:
                    times.extend(json.loads((folder / "result.json").read_text()))
                if count:
                    with (folder / f"{index}.out").open("rb") as file:
                        outputs_by_name = {name: np.load(file) for name in outputs}
                if self.idle:
                    shutil.rmtree(folder)
                if count:
                    yield outputs_by_name

        return results()

    def time(self, name: str, profiler: Path, model: Path, feeds: Feeds, threads: int, runs: int | None) -> Any:
        """The `milliseconds` of each run, beside the profiler's facts. Without `runs`, for about a second."""
        folder, _ = self._submit("time", profiler, model, [feeds], {"threads": threads, "runs": runs})
        if cause := self._wait(name, threading.TIMEOUT_MAX):
            raise RuntimeFailure(f"{name} cannot run {model}: {cause}")
        self.idle = True
        return json.loads((folder / "result.json").read_text())

    def warm_up(self, runner: Runner) -> None:
        """Start the child, and have it import the runtime, which takes as long as many samples."""
        self._start(runner.script)

    def _start(self, *scripts: Path) -> Child:
        if self._child is None or self._child.poll() is not None:  # one that waited may have been killed
            self._scratch = self.enter_context(scratch_folder())
            script_of_child = Path(__file__).with_name("child.py")
            self._child = self.enter_context(python_child(script_of_child, [self._scratch, *scripts], self._scratch))
        return self._child

    def _submit(
        self, task: str, script: Path, model: Path, samples: Iterable[Feeds], settings: Mapping[str, Any]
    ) -> tuple[Path, int]:
        child, self.idle = self._start(), False
        folder, inputs, count = Path(tempfile.mkdtemp(dir=self._scratch)), list[str](), 0
        for feeds in samples:
            with (folder / f"{count}.in").open("wb") as file:
                for value in feeds.values():
                    save(file, value)
            inputs, count = list(feeds), count + 1
        job = {"task": task, "script": str(script), "model": str(model), "inputs": inputs, "count": count, **settings}
        (folder / "job.json").write_text(json.dumps(job))
        child.tell(folder.name)
        return folder, count

    def _wait(self, name: str, seconds: float) -> str | None:
        """Until a step is done. If the child dies instead, the cause."""
        child, log = self._child, b""
        assert child is not None and child.stdout is not None
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), child.kill)
        timer.start()
        try:
            for line in child.stdout:
                if _DONE in line:
                    return None
                log = line if line.strip() and not line.startswith(b"INFO:") else log
            overdue = timer.finished.wait(0.1) if child.wait() else False
        finally:
            timer.cancel()
        self._child = None
        if overdue:
            raise RuntimeFailure(f"{name} runs past the limit of {MAX_RUN_SECONDS} s for each sample")
        if child.returncode in NO_ROOM:  # no fault of the model's
            raise OSError(child.returncode, os.strerror(child.returncode))
        return cause_of_death(child.returncode, log)
