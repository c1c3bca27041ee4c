"""How a job ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class Status(StrEnum):
    BUILT = "built"
    CACHED = "cached"
    FAILED = "failed"  # the compiler refused it, or it missed a gate
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Outcome:
    status: Status
    error: str = ""
    log: str = ""  # a traceback, or the last words of a process that died
    files: Mapping[str, str] = field(default_factory=dict)  # SHA-256 by path, relative to the job file
    sqnr_db: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    pass_seconds: Sequence[tuple[str, float]] = ()
    seconds: float = 0.0
    loaded: Mapping[str, str] = field(default_factory=dict)  # as in the cache's entry

    @property
    def ok(self) -> bool:
        return self.status in (Status.BUILT, Status.CACHED)
