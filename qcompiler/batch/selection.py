"""Picking some of a build's jobs by name."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from qcompiler.batch.job import Job
from qcompiler.support.errors import UsageError, nearest


def select(jobs: Sequence[Job], names: Sequence[str], targets: Sequence[str]) -> list[Job]:
    """Each word is a name or a glob, and must match a job. With no words, every job does."""
    named = _matching(jobs, [_names(job) for job in jobs], [Path(name).as_posix() for name in names], "is named")
    wanted = "of that name has the target" if names else "has the target"
    return _matching(named, [[job.target] for job in named], targets, wanted)


def _names(job: Job) -> list[str]:
    return [job.name, *(name for path in (job.model, job.output) for name in (path.name, path.as_posix()))]


def _matching(jobs: Sequence[Job], known: Sequence[Sequence[str]], words: Sequence[str], verb: str) -> list[Job]:
    chosen = set[int]()
    for word in words:
        exact = [index for index, names in enumerate(known) if word in names]
        like = [index for index, names in enumerate(known) if any(fnmatchcase(name, word) for name in names)]
        if not (exact or like):
            raise UsageError(f"no job {verb} '{word}'. {nearest(word, (names[0] for names in known))}")
        chosen.update(exact or like)
    return [job for index, job in enumerate(jobs) if index in chosen or not words]
