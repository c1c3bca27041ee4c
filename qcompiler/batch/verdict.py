"""Judging a job's compiled file by the gates and the baseline, and the reports that tell of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qcompiler.batch.cache import Entry
from qcompiler.batch.figures import Figures
from qcompiler.batch.job import Job
from qcompiler.batch.keys import changes_of_provenance, unkeyed_options
from qcompiler.batch.regressions import regressions
from qcompiler.report.document import render_report
from qcompiler.support.errors import listing
from qcompiler.validation.gates import Findings


@dataclass(frozen=True)
class Verdict:
    refusal: str  # empty if the file may be written
    regressions: Sequence[str]


def judge(job: Job, entry: Entry, provenance: Mapping[str, Any]) -> Verdict:
    missed, baseline = Findings(**entry.findings).refusal(job.options), job.baseline
    worse = regressions(baseline.figures, Figures(**entry.figures), job.margins) if baseline else []
    lines = [f"worse than the baseline: {each}" for each in worse]
    if worse and baseline and baseline.provenance:
        changes = changes_of_provenance(baseline.provenance, provenance)
        lines.append(f"Since then, {listing(changes, 6) or 'the model, the data and the versions are the same'}.")
    elif worse:
        lines.append("The baseline is of release 0.1.0, which held out other samples, unless the job has `eval`.")
    return Verdict("\n".join([*lines, *([str(missed)] if missed else [])]), worse)


def reports(job: Job, stored: Path, verdict: Verdict) -> dict[Path, bytes]:
    """By path. The stored report may have been made under other gates, or for a job with other paths."""
    report = json.loads(stored.read_bytes())
    gallery = report.pop("gallery", [])
    report["options"] |= unkeyed_options(job)
    report["file"] |= {"written": not verdict.refusal, "refusal": verdict.refusal or None}
    return {path: render_report(report, path, gallery) for path in job.options.report}
