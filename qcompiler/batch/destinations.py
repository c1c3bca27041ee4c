"""What a whole build reads and writes, for the check that every command shares."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qcompiler.batch.cache import Cache
from qcompiler.batch.job import Job
from qcompiler.driver.destinations import Kind, Use, check_writes, dumps_of, inputs_of, outputs_of, real_name
from qcompiler.report.authorship import is_foreign_model
from qcompiler.support.errors import CompileError, UsageError
from qcompiler.target.registry import load_target

_RENAMING = " In a job's paths, {model}, {target} and {variant} stand for its own."
_target_named = functools.cache(load_target)  # a look-up reads every installed distribution


def without_own_outputs(found: Sequence[tuple[Job, bool]], cache: Cache) -> list[Job]:
    """A glob must not pick up what the last build wrote. It keeps someone else's model, whatever its name."""
    written: set[str] = set()
    for job, _ in found:
        paths = [*(use.path for use in _outputs(job)), job.folder / f"{job.output}.data"]
        written |= set(map(real_name, paths)) - {real_name(job.folder / job.model)}

    def is_ours(model: Path) -> bool:
        return real_name(model) in written and (not is_foreign_model(model) or cache.has_copy_of(model))

    return [job for job, globbed in found if not (globbed and is_ours(job.folder / job.model))]


def checked_jobs(jobs: Sequence[Job], settings: Sequence[Path], records: Sequence[Use], cache: Cache) -> list[Job]:
    """The jobs, each knowing the others' paths. `settings` are the job file, its config files and the baseline."""
    inputs = [Use(path, "an input of this build") for path in settings]
    inputs += [use for job in jobs for use in inputs_of(job.model, job.options, job.folder, "this build")]
    outputs = [*records, *(use for job in jobs for use in _outputs(job))]
    check_writes([*outputs, Use(cache.store, "the cache", Kind.FOLDER)], inputs, _RENAMING)
    _check_apart(cache, inputs, outputs)
    spared = tuple(dict.fromkeys([*inputs, *outputs]))
    return [replace(job, spared=spared) for job in jobs]


def _outputs(job: Job) -> list[Use]:
    options, whose = job.options, f" of {job.label}"
    try:
        target = _target_named(job.target)
    except CompileError:  # a broken plugin fails its own jobs
        return [Use(job.folder / path, f"a file{whose}") for path in job.written]
    outputs = outputs_of(options, target, job.folder, whose)
    return [*outputs, *dumps_of(options, target, job.folder, outputs, whose)]


def _check_apart(cache: Cache, inputs: Sequence[Use], outputs: Sequence[Use]) -> None:
    store = Path(real_name(cache.store))
    for use in (*inputs, *outputs):
        path = Path(real_name(use.path))
        if path.is_relative_to(store):
            raise UsageError(f"{use.path} is {use.role}, so it cannot be in the cache; name another cache folder")
        visible = store.is_relative_to(path) and not any(p.startswith(".") for p in store.relative_to(path).parts)
        if use.kind is Kind.SAMPLES and visible:
            raise UsageError(f"the cache's files would be read as samples of {use.path}; name another cache folder")
