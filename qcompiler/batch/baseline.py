"""Reading an earlier build's summary, and finding each job in it."""

import json
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from qcompiler.batch.figures import Figures
from qcompiler.batch.job import Job, Standard
from qcompiler.batch.outcome import Status
from qcompiler.batch.records import SUMMARY_SCHEMA
from qcompiler.support.errors import UsageError, listing
from qcompiler.support.text import counted


@dataclass(frozen=True)
class _Earlier:
    model: Path
    target: str
    output: Path
    variant: Mapping[str, str]
    standard: Standard | None


# An output may have moved, and a model may have been renamed, but not both.
_IDENTITIES: tuple[Callable[[Job | _Earlier], Hashable], ...] = (
    lambda job: (job.output, job.target),
    lambda job: (job.model, job.target, frozenset(job.variant.items())),
    lambda job: (job.output.name, job.target),
)


def with_baseline(jobs: Sequence[Job], path: Path) -> list[Job]:
    earlier, found = _read(path), dict[int, _Earlier]()
    for identity in _IDENTITIES:
        left = {index: job for index, job in enumerate(jobs) if index not in found}
        counts = Counter(map(identity, earlier)), Counter(map(identity, left.values()))
        single = {identity(each): each for each in earlier if all(count[identity(each)] == 1 for count in counts)}
        found |= {index: single[identity(job)] for index, job in left.items() if identity(job) in single}
        earlier = [each for each in earlier if identity(each) not in single]
    if not found:
        outputs = listing(str(each.output) for each in earlier) or "nothing"
        raise UsageError(f"--baseline: {path} has none of this build's jobs; it tells of {outputs}")
    return [replace(job, baseline=found[index].standard) if index in found else job for index, job in enumerate(jobs)]


def unjudged(jobs: Sequence[Job]) -> list[str]:
    """Warnings about what the baseline cannot judge."""
    new = [str(job.output) for job in jobs if job.baseline is None]
    old = [job for job in jobs if job.baseline and job.baseline.figures.size_bytes is None]
    return [
        *([f"the baseline has no accepted file to judge these by: {listing(new)}"] if new else []),
        *([f"the baseline has only the SQNR of {counted(len(old), 'job')}, so nothing else is judged"] if old else []),
    ]


def _read(path: Path) -> list[_Earlier]:
    try:
        summary = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"--baseline: cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--baseline: {path} is not JSON ({error}); name a file that --summary wrote") from None
    if not isinstance(summary, dict) or not isinstance(summary.get("jobs"), list):
        raise UsageError(f"--baseline: {path} is no build summary; name a file that --summary wrote")
    if (schema := summary.get("schema")) != SUMMARY_SCHEMA:
        raise UsageError(f"--baseline: {path} has the schema {schema!r}; this qcompiler reads {SUMMARY_SCHEMA}")
    earlier = []
    for number, job in enumerate(summary["jobs"], 1):
        try:
            earlier.append(_earlier(job))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"--baseline: job {number} of {path} is damaged: {cause}") from None
    return earlier


def _earlier(job: Mapping[str, Any]) -> _Earlier:
    """A rejected file sets no standard, or a second try would pass. Its job hands on the one that it was held to."""
    accepted = job if Status(job["status"]).ok else job.get("baseline")
    model, output = (Path(PureWindowsPath(job[key]).as_posix()) for key in ("model", "output"))
    variant = {key: str(word) for key, word in (job.get("variant") or {}).items()}
    return _Earlier(model, str(job["target"]), output, variant, _standard(accepted) if accepted else None)


def _standard(job: Mapping[str, Any]) -> Standard:
    """Raises on all that could not be judged by."""
    if "size_bytes" not in job:  # from release 0.1.0, whose only figure counted a constant level as signal
        job = {"uncentred_db": job["sqnr_db"]}
    figures = Figures(**{each.name: job[each.name] for each in fields(Figures) if job.get(each.name) is not None})
    for table in (figures.sqnr_db, figures.uncentred_db, figures.ops):
        _check(table, numbers=table.keys())
    if figures.size_bytes is not None:
        _check(job, numbers=["size_bytes"])
    if figures.task is not None:
        _check(figures.task, numbers=["file" if figures.task["labelled"] else "drop"], others=["name", "metric"])
    if figures.fallbacks is not None:
        _check(figures.fallbacks, numbers=["count", "share"], others=["device"])
    provenance = job.get("provenance")
    return Standard(figures, {**provenance, "versions": dict(provenance["versions"])} if provenance else None)


def _check(table: Mapping[str, Any], numbers: Iterable[str], others: Iterable[str] = ()) -> None:
    for key in numbers:
        if type(table[key]) not in (int, float) or not math.isfinite(table[key]):
            raise ValueError(f"'{key}' is {table[key]!r}, not a number")
    for key in others:
        if key not in table:
            raise KeyError(key)
