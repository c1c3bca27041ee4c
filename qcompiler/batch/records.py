"""A build's results for other programs: the JSON summary and JUnit XML."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from xml.etree import ElementTree

from qcompiler.batch.figures import describe_task
from qcompiler.batch.job import Job
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.support.text import counted, printable
from qcompiler.support.version import VERSION

SUMMARY_SCHEMA = 1
Results = Sequence[tuple[Job, Outcome]]
_JUNIT_TAGS = {
    Status.FAILED: "failure",
    Status.CRASHED: "error",
    Status.TIMEOUT: "error",
    Status.INTERRUPTED: "skipped",
}


def counts(results: Results) -> dict[str, int]:
    return {status.value: sum(outcome.status is status for _, outcome in results) for status in Status}


def tally(results: Results) -> str:
    parts = [f"{count} {status}" for status, count in counts(results).items() if count]
    return f"{counted(len(results), 'job')}: {', '.join(parts)}"


def summary_json(results: Results) -> bytes:
    jobs = [
        {
            "name": job.name,
            "model": str(job.model),
            "target": job.target,
            "variant": job.variant,
            "output": str(job.output),
            "status": outcome.status,
            "error": outcome.error or None,
            "regressions": outcome.regressions,
            "warnings": outcome.warnings,
            "reasons": outcome.reasons,
            **asdict(outcome.figures),
            "sha256": outcome.sha256,
            "provenance": outcome.provenance,
            "baseline": job.baseline and {**asdict(job.baseline.figures), "provenance": job.baseline.provenance},
            "files": outcome.files,
            "seconds": round(outcome.seconds, 3),
        }
        for job, outcome in results
    ]
    ok = all(outcome.ok for _, outcome in results)
    summary = {"schema": SUMMARY_SCHEMA, "version": VERSION, "ok": ok, "counts": counts(results), "jobs": jobs}
    return json.dumps(summary, indent=1).encode() + b"\n"


def junit_xml(results: Results) -> bytes:
    tags = Counter(_JUNIT_TAGS.get(outcome.status) for _, outcome in results)
    totals = {"tests": len(results), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    root = ElementTree.Element("testsuites")
    suite = _element(root, "testsuite", name="qcompile build", **totals)
    for job, outcome in results:
        case = _element(
            suite, "testcase", classname=job.target, name=job.output, file=job.model, time=f"{outcome.seconds:.3f}"
        )
        if tag := _JUNIT_TAGS.get(outcome.status):
            message = outcome.error.partition("\n")[0] or outcome.status
            _element(case, tag, type=outcome.status, message=message).text = printable(outcome.error)
        task, scores = outcome.figures.task, outcome.figures.sqnr_db
        said = [describe_task(task)] if task else []
        said += [*(f"{name}: {db:.1f} dB" for name, db in scores.items()), *outcome.warnings]
        if said:
            _element(case, "system-out").text = printable("\n".join(said))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    """XML cannot hold control characters, even escaped."""
    return ElementTree.SubElement(parent, tag, {key: printable(str(value)) for key, value in attributes.items()})
