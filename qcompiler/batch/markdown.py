"""A build's results as Markdown, for a pull request."""

import re
from collections.abc import Iterator, Sequence

from qcompiler.batch.figures import Figures, describe_fallbacks, describe_task
from qcompiler.batch.job import Job
from qcompiler.batch.outcome import Outcome
from qcompiler.batch.records import Results, tally
from qcompiler.batch.regressions import sqnr_gain, task_gain
from qcompiler.support.text import printable, size_text

_HEADS = ("Output", "Status", "Task", "Worst SQNR", "Size", "Ops", "Fallbacks")
_MOST_LINES = 12  # of one job's messages; a comment has a limit, and the JSON summary has them all


def summary_markdown(results: Results) -> bytes:
    ordered = sorted(results, key=lambda result: result[1].ok)
    compared = any(job.baseline for job, _ in results)
    rows = [_row(job, outcome, compared) for job, outcome in ordered]
    columns = [column for column in zip(_HEADS, *rows) if any(column[1:])]
    heads, *cells = zip(*columns)
    parts = [
        f"### qcompile build: {tally(results)}",
        "\n".join(map(_table_line, [heads, ["---"] * len(heads), *cells])),
        *(["Changes since the baseline are in brackets."] if compared else []),
        *(part for job, outcome in ordered for part in _messages(job, outcome)),
    ]
    return "\n\n".join(parts).encode() + b"\n"


def _row(job: Job, outcome: Outcome, compared: bool) -> list[str]:
    new, old = outcome.figures, job.baseline.figures if job.baseline else Figures()
    status = outcome.status if outcome.ok else f"**{'regressed' if outcome.regressions else outcome.status}**"
    ops, old_ops = sum(new.ops.values()), sum(old.ops.values())
    return [
        _code(job.output.as_posix()),
        status + (", new" if compared and not job.baseline else ""),
        _task(old, new),
        _worst_score(old, new),
        _size(old.size_bytes, new.size_bytes),
        f"{ops}{_change(ops - old_ops if old_ops else None, '.0f')}" if ops else "",
        _fallbacks(old, new),
    ]


def _task(old: Figures, new: Figures) -> str:
    if not new.task:
        return ""
    return _code(describe_task(new.task)) + _change(task_gain(old.task, new.task) if old.task else None, ".2f")


def _worst_score(old: Figures, new: Figures) -> str:
    if not new.sqnr_db:
        return ""
    worst = min(new.sqnr_db.values())
    return f"{worst:.1f} dB" + _change(sqnr_gain(min(old.sqnr_db.values()), worst) if old.sqnr_db else None, ".1f")


def _size(old: int | None, new: int | None) -> str:
    return "" if new is None else size_text(new) + _change(new / old - 1 if old else None, ".1%")


def _fallbacks(old: Figures, new: Figures) -> str:
    if not new.fallbacks:
        return ""
    change = new.fallbacks["share"] - old.fallbacks["share"] if old.fallbacks else None
    return _code(describe_fallbacks(new.fallbacks)) + _change(change, ".1%")


def _change(change: float | None, form: str) -> str:
    """Nothing, if it rounds to nothing."""
    text = format(change or 0, f"+z{form}")
    return "" if text == format(0, f"+{form}") else f" ({text})"


def _messages(job: Job, outcome: Outcome) -> Iterator[str]:
    warnings = (f"warning: {warning}" for warning in outcome.warnings if warning not in outcome.error)
    if lines := printable("\n".join(filter(None, [outcome.error, *warnings]))).splitlines():
        more = [f"... and {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
        text = "\n".join([*lines[:_MOST_LINES], *more])
        yield f"#### {_code(job.label)}"
        yield f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _table_line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _code(text: str) -> str:
    """Only in code is a name neither markup, nor a link, nor a mention of someone."""
    text = printable(text).replace("\n", "\\n")
    pad = " " if text != text.strip("` ") else ""
    return f"{_fence(text, 1)}{pad}{text}{pad}{_fence(text, 1)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
