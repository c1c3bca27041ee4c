"""A set of samples, and picking some of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from qcompiler.calibration.arrays import Loader
from qcompiler.calibration.ports import Feeds


@dataclass(frozen=True)
class Samples:
    """Inputs of the source model, each read when it is asked for."""

    loaders: tuple[Loader, ...] = ()

    def __len__(self) -> int:
        return len(self.loaders)

    def __iter__(self) -> Iterator[Feeds]:
        return (load() for load in self.loaders)

    def split(self, count: int) -> tuple["Samples", "Samples"]:
        """At most `count` samples, evenly spread since folders are often sorted by class, and the rest."""
        count = min(count, len(self))
        chosen = {(2 * i + 1) * len(self) // (2 * count) for i in range(count)}
        picked, rest = ([f for i, f in enumerate(self.loaders) if (i in chosen) == side] for side in (True, False))
        return Samples(tuple(picked)), Samples(tuple(rest))

    def spread(self, count: int) -> "Samples":
        return self.split(count)[0]
