"""Whether a file is worse than the last one by more than a margin."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from qcompiler.batch.figures import Figures, describe_fallbacks
from qcompiler.options import values
from qcompiler.support.errors import nearest
from qcompiler.support.text import size_text

_ROUNDING_DB = 80.0  # above this, a score only tells in which order a processor added floats
_TOLERANCE = 1e-9  # so that a change of just the margin passes


@dataclass(frozen=True)
class Margins:
    task: float = 0.5  # points
    sqnr: float = 0.5  # dB
    size: float = 1.0  # percent
    fallbacks: float = 0.0  # percent of all ops


def parse_margins(value: Any) -> dict[str, float]:
    """From `size=5` texts, or a table."""
    known, given = [each.name for each in fields(Margins)], dict(values.named(_margin)(value))
    for name in given:
        if name not in known:
            problem = f"there is no margin for '{name}'" if name else "write WHAT=X"
            raise ValueError(f"{problem}. {nearest(name, known)}")
    return given


def _margin(value: Any) -> float:
    if (margin := values.number(value.removesuffix("%") if isinstance(value, str) else value)) < 0:
        raise ValueError(f"expected a margin of zero or more, not {value!r}")
    return margin


def regressions(old: Figures, new: Figures, margins: Margins) -> list[str]:
    """The gravest first. A score that is no longer measured is one, or dropping the data would pass any file."""
    scores = (old.sqnr_db, new.sqnr_db) if old.sqnr_db else (old.uncentred_db, new.uncentred_db)
    return [
        *_task(old.task, new.task, margins.task),
        *_scores(*scores, margins.sqnr),
        *_size(old.size_bytes, new.size_bytes, margins.size),
        *_fallbacks(old.fallbacks, new.fallbacks, margins.fallbacks),
    ]


def task_gain(old: Mapping[str, Any], new: Mapping[str, Any]) -> float | None:
    """In points, if the two can be compared. With labels it is the file's own figure, so a worse source counts too."""
    if (old["name"], old["metric"]) != (new["name"], new["metric"]) or (old["labelled"] and not new["labelled"]):
        return None
    return float(new["file"] - old["file"] if old["labelled"] else old["drop"] - new["drop"])


def sqnr_gain(old: float, new: float) -> float:
    return min(new, _ROUNDING_DB) - min(old, _ROUNDING_DB)


def _task(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None, margin: float) -> Iterator[str]:
    if old is None:
        return
    if new is None or (gain := task_gain(old, new)) is None:
        yield f"{old['metric']} is no longer measured{' against labels' if old['labelled'] else ''}"
    elif -gain > margin + _TOLERANCE:
        change = (
            f"{old['metric']} fell from {old['file']:.2f} to {new['file']:.2f}"
            if old["labelled"]
            else f"the drop in {old['metric']} grew from {old['drop']:z.2f} to {new['drop']:z.2f}"
        )
        yield f"{change}, past the margin of {margin:g} points"


def _scores(old: Mapping[str, float], new: Mapping[str, float], margin: float) -> Iterator[str]:
    for name, before in old.items():
        if name not in new:
            yield f"'{name}' had {before:.1f} dB, and now has no score"
        elif -sqnr_gain(before, new[name]) > margin + _TOLERANCE:
            yield f"'{name}' fell from {before:.1f} to {new[name]:.1f} dB, past the margin of {margin:g} dB"


def _size(old: int | None, new: int | None, margin: float) -> Iterator[str]:
    if old and new and (growth := 100 * (new - old) / old) > margin + _TOLERANCE:
        sizes = f"from {size_text(old)} to {size_text(new)}"
        yield f"the file grew by {growth:.1f}%, {sizes}, past the margin of {margin:g}%"


def _fallbacks(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None, margin: float) -> Iterator[str]:
    """The share alone also rises when other ops are fused, which is no loss."""
    if not (old and new and old["device"] == new["device"] and new["count"] > old["count"]):
        return
    if 100 * (new["share"] - old["share"]) > margin + _TOLERANCE:
        yield f"fallbacks rose from {old['share']:.1%} to {describe_fallbacks(new)}, past the margin of {margin:g}%"
