"""Samples from an iterable, which may run only once, may be sorted by class, and may never end."""

import itertools
import operator
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.data import arrays
from qcompiler.data.arrays import Loader
from qcompiler.data.inputs import Feeds, Input
from qcompiler.data.samples import Samples, spread_indices

LONGEST_GENERATOR = 10_000  # samples, after which one of unknown length is taken to be endless
_SMALLEST_POOL = 128  # a short generator is then picked from as a list is


def from_items(items: Iterable[Any], model_inputs: Sequence[Input]) -> Iterator[Loader]:
    for index, item in enumerate(items):
        yield from arrays.batch(item, model_inputs, f"item {index} of the data")


def read_stream(data: Any, model_inputs: Sequence[Input], scratch: Path, most: int | None) -> Samples:
    """Copies in `scratch`, in their order: all of them, or enough from all over the data to pick `most` from."""
    sized, horizon = operator.length_hint(data, -1) >= 0, max(LONGEST_GENERATOR, most or 0)
    if sized and not isinstance(data, Iterable):  # a Dataset, whose other items need not be read
        indices = spread_indices(range(len(data)), len(data), most or len(data))
        loaders = (load for i in indices for load in arrays.batch(data[i], model_inputs, f"item {i} of the data"))
        return Samples(_spool(loaders, model_inputs, scratch, None))
    stream, pool = from_items(data, model_inputs), most and max(most, _SMALLEST_POOL)
    if sized:
        return Samples(_spool(itertools.islice(stream, most if _shuffles(data) else None), model_inputs, scratch, pool))
    spooled = _spool(itertools.islice(stream, horizon), model_inputs, scratch, pool)
    cut = (
        f"a generator had not ended after {horizon} samples, and the rest was not read. "
        "If it is sorted, shuffle it or give a list or a DataLoader; if it is endless, end it with itertools.islice."
    )
    return Samples(spooled, warnings=() if next(stream, None) is None else (cut,))


def _shuffles(data: Any) -> bool:
    """Whether it is a DataLoader whose first samples are as fair as any."""
    return "Random" in type(getattr(data, "sampler", None)).__name__


def _spool(
    loaders: Iterable[Loader], model_inputs: Sequence[Input], scratch: Path, pool: int | None
) -> tuple[Loader, ...]:
    """Reservoir sampling: each sample is as likely as any other to be among the `pool` that stay."""
    folder, rng = Path(tempfile.mkdtemp(dir=scratch)), random.Random(0)
    indices: dict[int, int] = {}
    for index, load in enumerate(loaders):
        slot = index if pool is None or index < pool else rng.randint(0, index)
        if pool is None or slot < pool:
            np.savez(folder / f"{slot}.npz", *load().values())
            indices[slot] = index
    return tuple(
        partial(_unspool, folder / f"{slot}.npz", model_inputs) for slot in sorted(indices, key=indices.__getitem__)
    )


def _unspool(file: Path, model_inputs: Sequence[Input]) -> Feeds:
    with np.load(file) as archive:
        return {model_input.name: archive[f"arr_{i}"] for i, model_input in enumerate(model_inputs)}
