"""One job, from the cache or from a process of its own, to its files in place."""

import json
import os
import subprocess
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol

from qcompiler.batch.cache import REPORT, Cache, Entry, blocks
from qcompiler.batch.figures import Figures
from qcompiler.batch.job import Job
from qcompiler.batch.keys import recipe_of
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.batch.plan import Plan, plan_job
from qcompiler.batch.verdict import Verdict, judge, reports
from qcompiler.driver.destinations import check_writes, model_uses
from qcompiler.report.toolchain import toolchain
from qcompiler.support.digests import chunks_digest, file_digest, holds
from qcompiler.support.errors import CompileError, as_failure
from qcompiler.support.files import scratch_folder, write_paths
from qcompiler.support.processes import cause_of_death, python_child
from qcompiler.target.registry import load_target

POLL_SECONDS = 0.2
_LOG_BYTES = 4000
Deliverables = dict[Path, tuple[str, Iterable[bytes]]]  # the digest and the contents of each, by its path


class Flag(Protocol):
    """A threading.Event, or Dask's."""

    def is_set(self) -> bool: ...


class _Ended(Exception):
    """The job's process gave no file. Its one argument is the outcome."""


def run_job(job: Job, cache: Cache, stop: Flag) -> Outcome:
    """Whatever goes wrong is in the outcome, and costs only this job."""
    start, plan = time.monotonic(), None
    try:
        plan = plan_job(job, cache)
        outcome = _run(job, plan, cache, stop)
    except _Ended as ended:
        outcome = ended.args[0]
    except Exception as error:
        outcome = Outcome(Status.FAILED, str(as_failure(error)))
    if plan:
        outcome = replace(outcome, reasons=plan.reasons, provenance=plan.recipe.provenance)
    return replace(outcome, seconds=time.monotonic() - start)


def _run(job: Job, plan: Plan, cache: Cache, stop: Flag) -> Outcome:
    entry, times = (plan.entry, []) if plan.entry else _compile_into(cache, job, plan.recipe.key, stop)
    cache.note_recipe(job.output, asdict(plan.recipe))
    verdict = judge(job, entry, plan.recipe.provenance)
    return Outcome(
        Status.FAILED if verdict.refusal else Status.CACHED if plan.entry else Status.BUILT,
        verdict.refusal,
        files=_install(job, deliverables(job, entry, verdict, cache)),
        figures=Figures(**entry.figures),
        sha256=entry.files.get(job.output.name),
        regressions=verdict.regressions,
        warnings=entry.warnings,
        pass_seconds=times if job.options.time_passes else (),
        loaded=entry.loaded,
    )


def _compile_into(cache: Cache, job: Job, key: str, stop: Flag) -> tuple[Entry, list[tuple[str, float]]]:
    """Also returns the time of each pass."""
    with scratch_folder() as scratch:
        answer, staged = _compile(job, cache, scratch, stop), scratch / "files"
        if "error" in answer:
            raise _Ended(Outcome(Status.FAILED, answer["error"].replace(f"{staged}{os.sep}", ""), answer["log"]))
        if recipe_of(job).key != key:
            raise CompileError("an input, or the compiler itself, changed during the job; build again")
        entry = _staged_entry(job, staged, answer)
        cache.add(key, entry, staged)
    return entry, answer["times"]


def _compile(job: Job, cache: Cache, scratch: Path, stop: Flag) -> dict[str, Any]:
    output, *report_names = (path.name for path in job.written)
    request = {
        "model": str(job.model),
        "settings": {**job.settings, "output": output, "report": report_names},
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
    report, findings = {REPORT: files.pop(REPORT)} if REPORT in files else {}, answer["findings"]
    return Entry(
        files, report, findings["sqnr_db"], findings["warnings"], answer["loaded"], answer["figures"], findings
    )


def deliverables(job: Job, entry: Entry, verdict: Verdict, cache: Cache) -> Deliverables:
    """A refused file is not among them, but the reports that explain it are."""
    files: Deliverables = {}
    if job.options.report:
        rendered = reports(job, cache.file(entry.reports[REPORT]), verdict)
        files |= {path: (chunks_digest([text]), [text]) for path, text in rendered.items()}
    if not verdict.refusal:
        _check_files_beside(job, entry)
        files |= {job.output.parent / name: (d, blocks(cache.file(d))) for name, d in entry.files.items()}
    return files


def _install(job: Job, files: Deliverables) -> dict[str, str]:
    """Those that differ move into place together. Returns the digests of all, by path."""
    changed = {job.folder / p: chunks for p, (digest, chunks) in files.items() if not holds(job.folder / p, digest)}
    write_paths(changed)
    return {str(path): digest for path, (digest, _) in files.items()}


def _check_files_beside(job: Job, entry: Entry) -> None:
    """Some of an output's files have no name until it is compiled, so the build's first check could not see them."""
    output = job.folder / job.output
    changed = [
        name for name, digest in entry.files.items() if name != output.name and not holds(output.parent / name, digest)
    ]
    if changed:
        _, *beside = model_uses(output, changed, load_target(job.target), f" of {job.label}")
        check_writes(beside, (use for use in job.spared if use not in beside))
