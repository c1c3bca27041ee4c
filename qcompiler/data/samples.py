"""A set of samples, and picking some of them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qcompiler.data.arrays import Loader
from qcompiler.data.inputs import Feeds
from qcompiler.support.files import as_bytes

_SHORT_PERIODS = 32
_DIVISOR_WEIGHT = 4  # classes of one size divide the total, so such a period is the likelier
_MOST_CANDIDATES = 256  # in each stretch, which bounds the time for millions of files


@dataclass(frozen=True)
class FromFile:
    """Loads a sample that has a file to itself, by which labels name it."""

    path: Path
    load: Loader

    def __call__(self) -> Feeds:
        return self.load()


@dataclass(frozen=True)
class Samples:
    """Inputs of the source model, each read when it is asked for."""

    loaders: tuple[Loader, ...] = ()
    from_images: bool = False
    warnings: tuple[str, ...] = ()  # about how they were read
    places: tuple[int, ...] = ()  # if they were picked from more: where each stood,
    whole: int = 0  # and among how many

    def __len__(self) -> int:
        return len(self.loaders)

    def __iter__(self) -> Iterator[Feeds]:
        return (load() for load in self.loaders)

    @property
    def files(self) -> list[Path] | None:
        """Each sample's own file, if all have one."""
        paths = [loader.path for loader in self.loaders if isinstance(loader, FromFile)]
        return paths if len(paths) == len(self) else None

    @property
    def names(self) -> list[str]:
        if files := self.files:
            return [file.name for file in files]
        return [f"sample {place}" for place in self.places or range(len(self))]

    def split(self, count: int) -> tuple["Samples", "Samples"]:
        """At most `count` samples from all over the data, and the rest. Both keep their order."""
        places, whole = self.places or range(len(self)), self.whole or len(self)
        chosen = spread_indices(places, whole, count)

        def only(indices: Sequence[int]) -> Samples:
            loaders = tuple(self.loaders[i] for i in indices)
            return replace(self, loaders=loaders, places=tuple(places[i] for i in indices), whole=whole)

        return only(chosen), only(_others(chosen, len(self)))

    def spread(self, count: int) -> "Samples":
        return self.split(count)[0]


def sample_digest(sample: Feeds) -> bytes:
    digest = hashlib.sha256()
    for value in sample.values():
        digest.update(repr(value.shape).encode())
        digest.update(np.asarray(value).tobytes() if value.dtype.hasobject else as_bytes(np.asarray(value)))
    return digest.digest()


def spread_indices(places: Sequence[int], whole: int, count: int) -> list[int]:
    """At most `count` rising indices into `places`, fair to classes that follow one another or take turns.

    Each of `count` equal stretches gives one. An even stride would meet the same class every time, so it is the one
    whose phase in each likely period has been taken least.
    """
    total = len(places)
    if count >= total:
        return list(range(total))
    if 2 * count > total:  # a stretch of one would leave no choice
        return _others(spread_indices(places, whole, total - count), total)
    periods = np.arange(2, whole // 2 + 1)
    periods = periods[(periods <= _SHORT_PERIODS) | (whole % periods == 0)]
    weights = np.maximum(periods, _SHORT_PERIODS) * np.where(whole % periods == 0, _DIVISOR_WEIGHT, 1)
    starts, taken, column = np.cumsum(periods) - periods, np.zeros(periods.sum(), np.int64), np.array(places)[:, None]
    chosen = []
    for stretch in range(count):
        candidates = np.arange(stretch * total // count, (stretch + 1) * total // count)
        candidates = np.roll(candidates, -(len(candidates) // 2))[:_MOST_CANDIDATES]  # a tie goes to the middle
        phases = starts + column[candidates] % periods
        best = np.argmin(taken[phases] @ weights)
        taken[phases[best]] += 1
        chosen.append(int(candidates[best]))
    return chosen


def _others(indices: Sequence[int], total: int) -> list[int]:
    return sorted(set(range(total)).difference(indices))
