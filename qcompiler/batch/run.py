"""One job, from the cache or from a process of its own, to its files in place."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from qcompiler.batch.cache import Cache, Entry, copy_changed
from qcompiler.batch.digests import file_digest, holds
from qcompiler.batch.job import Job
from qcompiler.batch.keys import job_key, toolchain
from qcompiler.batch.loaded_files import first_changed
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.driver.destinations import check_writes, model_uses
from qcompiler.support.errors import CompileError, as_failure
from qcompiler.support.files import scratch_folder
from qcompiler.support.processes import cause_of_death, python_child
from qcompiler.target.registry import load_target

POLL_SECONDS = 0.2
_LOG_BYTES = 4000


class Flag(Protocol):
    """A threading.Event, or Dask's."""

    def is_set(self) -> bool: ...


class _Ended(Exception):
    """The job's process gave no answer. Its one argument is the outcome."""


def run_job(job: Job, cache: Cache, stop: Flag) -> Outcome:
    """Whatever goes wrong is in the outcome, and costs only this job."""
    start = time.monotonic()
    try:
        outcome = _run(job, cache, stop)
    except _Ended as ended:
        outcome = ended.args[0]
    except Exception as error:
        outcome = Outcome(Status.FAILED, str(as_failure(error)))
    return replace(outcome, seconds=time.monotonic() - start)


def _run(job: Job, cache: Cache, stop: Flag) -> Outcome:
    key, options = job_key(job), job.options
    entry = None if options.dump_ir or options.time_passes else cache.find(key)
    if entry and not first_changed(entry.loaded, job.folder):
        return _success(Status.CACHED, entry, _install(job, entry, lambda name, digest: cache.folder("files") / digest))
    with scratch_folder() as scratch:
        answer, staged = _compile(job, cache, scratch, stop), scratch / "files"
        entry = _staged_entry(job, staged, answer)
        if "error" in answer:  # a report explains a missed gate, so it is kept
            files = _install(job, replace(entry, files={}), lambda name, digest: staged / name)
            return Outcome(Status.FAILED, answer["error"].replace(f"{staged}{os.sep}", ""), answer["log"], files)
        if job_key(job) != key:
            raise CompileError("an input, or the compiler itself, changed during the job; build again")
        cache.add(key, entry, staged)
        files = _install(job, entry, lambda name, digest: staged / name)
    times = answer["times"] if options.time_passes else ()
    return replace(_success(Status.BUILT, entry, files), pass_seconds=times)


def _success(status: Status, entry: Entry, files: Mapping[str, str]) -> Outcome:
    return Outcome(status, files=files, sqnr_db=entry.sqnr_db, warnings=entry.warnings, loaded=entry.loaded)


def _compile(job: Job, cache: Cache, scratch: Path, stop: Flag) -> dict[str, Any]:
    output, *reports = (path.name for path in job.written)
    request = {
        "model": str(job.model),
        "settings": {**job.settings, "output": output, "report": reports},
        "statistics": str(cache.folder("statistics")),
        "mode": cache.file_mode,
        "toolchain": toolchain(),
    }
    (scratch / "request.json").write_text(json.dumps(request, default=str))
    (scratch / "files").mkdir()
    env = os.environ | {"TMPDIR": str(scratch)}  # so that what a killed job leaves goes too
    if "PYTHONPATH" in env:  # the job runs in another folder
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, env["PYTHONPATH"].split(os.pathsep)))
    with python_child(Path(__file__).with_name("worker.py"), [scratch], scratch, cwd=job.folder, env=env) as child:
        log = _wait(child, job.timeout, stop)[-_LOG_BYTES:]
    if child.returncode or not (scratch / "answer.json").exists():
        cause = f"the job's process ended early: {cause_of_death(child.returncode, log)}"
        raise _Ended(Outcome(Status.CRASHED, cause, log.decode(errors="replace")))
    return dict(json.loads((scratch / "answer.json").read_bytes()))


def _wait(child: subprocess.Popen[bytes], timeout: float, stop: Flag) -> bytes:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        if stop.is_set():
            raise _Ended(Outcome(Status.INTERRUPTED))
        try:
            return child.communicate(timeout=POLL_SECONDS)[0]
        except subprocess.TimeoutExpired:
            continue
    raise _Ended(Outcome(Status.TIMEOUT, f"it ran past its limit of {timeout:g} s; `timeout` in the job raises that"))


def _staged_entry(job: Job, staged: Path, answer: Mapping[str, Any]) -> Entry:
    names = sorted((file.name for file in staged.iterdir()), key=lambda name: (name == job.output.name, name))
    files = {name: file_digest(staged / name) for name in names}
    reports = {path.name: files.pop(path.name) for path in job.options.report if path.name in files}
    return Entry(files, reports, answer.get("sqnr_db", {}), answer.get("warnings", []), answer.get("loaded", {}))


def _install(job: Job, entry: Entry, source: Callable[[str, str], Path]) -> dict[str, str]:
    """Returns the files' digests by path. Those of a multi-file output move into place together."""
    options = job.options
    reports = [
        (path.parent, {path.name: entry.reports[path.name]}) for path in options.report if path.name in entry.reports
    ]
    _check_files_beside(job, entry)
    installed: dict[str, str] = {}
    for folder, files in [*reports, (job.output.parent, entry.files)]:
        copy_changed(job.folder / folder, {name: (source(name, digest), digest) for name, digest in files.items()})
        installed |= {str(folder / name): digest for name, digest in files.items()}
    return installed


def _check_files_beside(job: Job, entry: Entry) -> None:
    """Some of an output's files have no name until it is compiled, so the build's first check could not see them."""
    output = job.folder / job.output
    changed = [
        name for name, digest in entry.files.items() if name != output.name and not holds(output.parent / name, digest)
    ]
    if changed:
        _, *beside = model_uses(output, changed, load_target(job.target), f" of {job.label}")
        check_writes(beside, (use for use in job.spared if use not in beside))
