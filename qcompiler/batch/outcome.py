"""How a job ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from qcompiler.batch.figures import Figures


class Status(StrEnum):
    BUILT = "built"
    CACHED = "cached"
    FAILED = "failed"  # the compiler refused it, it missed a gate, or it is worse than the baseline
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"

    @property
    def ok(self) -> bool:
        return self in (Status.BUILT, Status.CACHED)


@dataclass(frozen=True)
class Outcome:
    status: Status
    error: str = ""
    log: str = ""  # a traceback, or the last words of a process that died
    files: Mapping[str, str] = field(default_factory=dict)  # SHA-256 by path, relative to the job file
    figures: Figures = field(default_factory=Figures)  # of the compiled file, be it written or not
    sha256: str | None = None  # the same
    regressions: Sequence[str] = ()
    warnings: Sequence[str] = ()
    reasons: Sequence[str] = ()  # why it was compiled
    provenance: Mapping[str, Any] | None = None
    pass_seconds: Sequence[tuple[str, float]] = ()
    seconds: float = 0.0
    loaded: Mapping[str, str] = field(default_factory=dict)  # as in the cache's entry

    @property
    def ok(self) -> bool:
        return self.status.ok
