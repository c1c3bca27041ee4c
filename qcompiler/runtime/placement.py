"""Which of a file's ops a device takes, and which fall back to its host."""

from dataclasses import dataclass

from qcompiler.support.text import counted


@dataclass(frozen=True)
class Fallback:
    """An op that runs on the host, under its name and type in the source."""

    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Placement:
    device: str  # as it reads after "on": "the NPU"
    ran: bool  # the device's own software took the file; otherwise this is what the target's rules predict
    partitions: int
    on_device: int  # ops
    fallbacks: tuple[Fallback, ...] = ()
    notes: tuple[str, ...] = ()  # what else that software says, such as cycles

    @property
    def fallback_share(self) -> float:
        return len(self.fallbacks) / max(self.on_device + len(self.fallbacks), 1)

    def describe(self) -> str:
        share = min(1 - self.fallback_share, 0.99 if self.fallbacks else 1)  # never rounded up to the whole
        return f"{share:.0%} on {self.device}, {counted(self.partitions, 'partition')}"
