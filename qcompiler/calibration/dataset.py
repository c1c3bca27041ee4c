"""Finding samples in whatever form they come, and holding some out."""

import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler._errors import UsageError, listing
from qcompiler._options import Options
from qcompiler.calibration import arrays, images, synthetic
from qcompiler.calibration.arrays import Loader
from qcompiler.calibration.ports import Feeds, Port, by_name

DEFAULT_MOST = 1000
SUFFIXES = frozenset({*arrays.SUFFIXES, *images.SUFFIXES, ".pb"})
_MOST_HELD_OUT = 8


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


@dataclass(frozen=True)
class Dataset:
    """`fit` is for the passes. `verdict` scores the finished file, and no pass sees it unless `seen` says so."""

    fit: Samples
    verdict: Samples
    assumption: str = ""  # the ranges that synthetic `fit` samples were drawn from
    real_verdict: bool = True
    seen: bool = False
    ports: Sequence[Port] = ()
    adapt: Callable[[Feeds], Feeds] = dict  # from what the source takes to what the graph does

    @property
    def synthetic(self) -> bool:
        return bool(self.assumption)

    def feeds(self, samples: Samples) -> Iterator[Feeds]:
        return map(self.adapt, samples)

    def example(self) -> Feeds:
        """A sample with no empty input, if one of the first few is."""
        first = list(itertools.islice(self.feeds(self.fit), 4))
        return next((feeds for feeds in first if all(value.size for value in feeds.values())), first[0])


def load_dataset(ports: Sequence[Port], options: Options, scratch: Path, calibrates: bool) -> Dataset:
    scored = None if options.eval is None else read_samples(options.eval, ports, options, scratch, None)
    if options.calib is None:
        ranges = synthetic.assumed_ranges(ports, options)
        count = options.calib_samples or 16
        drawn = Samples(tuple(partial(synthetic.draw, ports, ranges, seed) for seed in range(count + 2)))
        assumption = ", ".join(f"'{n}' in {low.min():.4g}..{high.max():.4g}" for n, (low, high) in ranges.items())
        verdict, fit = drawn.split(2)
        return Dataset(fit, scored or verdict, assumption or "no inputs", real_verdict=scored is not None)
    if options.input_range:
        raise UsageError("--input-range is for a run with no data, so it cannot go with --calib")
    samples = read_samples(options.calib, ports, options, scratch, options.calib_samples or DEFAULT_MOST)
    dataset = Dataset(samples, scored or samples.spread(2 * _MOST_HELD_OUT))
    if scored or not calibrates:
        return dataset
    if len(samples) < 4:
        return replace(dataset, seen=True)
    verdict, fit = samples.split(min(max(len(samples) // 8, 1), _MOST_HELD_OUT))
    return Dataset(fit, verdict)


def read_samples(data: Any, ports: Sequence[Port], options: Options, scratch: Path, most: int | None) -> Samples:
    """At most `most` samples, all read once, so that a bad one shows before any work is done."""
    if isinstance(data, Path):
        loaders = _from_path(data, ports, options, scratch)
    elif isinstance(data, Mapping) or (hasattr(data, "shape") and len(ports) == 1):
        loaders = arrays.stacked(by_name(data, ports, "the data"), ports, "the data")
    elif isinstance(data, Sequence) and data and all(isinstance(item, str | os.PathLike) for item in data):
        loaders = _from_files([Path(item) for item in data], "the list of files", ports, options)
    elif isinstance(data, Sequence):
        loaders = list(_from_items(data, ports))
    else:
        loaders = _spool(itertools.islice(_from_items(data, ports), most or DEFAULT_MOST), ports, scratch)
    if not loaders:
        raise UsageError(f"{data if isinstance(data, Path) else 'the data'} holds no samples")
    samples = Samples(tuple(loaders)).spread(most or len(loaders))
    for load in samples.loaders:
        load()
    return samples


def _from_items(items: Iterable[Any], ports: Sequence[Port]) -> Iterator[Loader]:
    for index, item in enumerate(items):
        yield from arrays.batch(item, ports, f"item {index} of the data")


def _spool(loaders: Iterable[Loader], ports: Sequence[Port], scratch: Path) -> list[Loader]:
    """An iterable may run only once, and is read several times."""
    folder, spooled = Path(tempfile.mkdtemp(dir=scratch)), list[Loader]()
    for index, load in enumerate(loaders):
        np.savez(folder / f"{index}.npz", *load().values())
        spooled.append(partial(_unspool, folder / f"{index}.npz", ports))
    return spooled


def _unspool(file: Path, ports: Sequence[Port]) -> Feeds:
    with np.load(file) as archive:
        return {port.name: archive[f"arr_{i}"] for i, port in enumerate(ports)}


def _from_path(path: Path, ports: Sequence[Port], options: Options, scratch: Path) -> list[Loader]:
    if not path.exists():
        raise UsageError(f"cannot read {path}: there is no such file or folder")
    files = sample_files(path)
    if len(files) == 1 and files[0].suffix.lower() in arrays.SUFFIXES:
        return arrays.stack_file(files[0], ports, scratch)
    return _from_files(files, str(path), ports, options)


def _from_files(files: Sequence[Path], where: str, ports: Sequence[Port], options: Options) -> list[Loader]:
    """Files of other kinds than the samples', such as labels, are passed over."""

    def ending_in(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    if sets := sorted({file.parent for file in files if file.name == "input_0.pb"}, key=_natural):
        return [partial(arrays.test_data_set, folder, ports) for folder in sets]
    stored, photos = max(ending_in(".npz"), ending_in(".npy"), key=len), ending_in(*images.SUFFIXES)
    if len(photos) > len(stored) or (len(photos) == len(stored) > 0 and (options.mean or options.std)):
        port = images.check_ports(ports, where)
        scaling = images.Normalization.of(port, options)
        return [partial(images.read_image, file, port, scaling, options.resize) for file in photos]
    if stored:
        return [partial(arrays.sample_file, file, ports) for file in stored]
    if ending_in(".pkl", ".pickle", ".pt", ".pth"):
        raise UsageError(f"{where} holds pickled data, which is not loaded since it can run code. Use numpy.savez.")
    found = f"only {listing(file.name for file in files)}" if files else "it is empty"
    raise UsageError(
        f"{where} holds no samples ({found}). Give images, .npz or .npy files, or test_data_set_* folders."
    )


def _natural(name: str | Path) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(name)))]


def sample_files(path: Path) -> list[Path]:
    """The visible files at or under a path. In order of name, so that sorting them into folders changes nothing."""
    if path.is_file():
        return [path]
    files = []
    for parent, folders, names in os.walk(path, followlinks=True, onerror=_unreadable):
        real = Path(parent).resolve()
        visible = (name for name in folders if not name.startswith((".", "__MACOSX")))
        folders[:] = [name for name in visible if not real.is_relative_to(Path(parent, name).resolve())]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(Path.is_file, files), key=lambda file: (_natural(file.stem), file))


def _unreadable(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")
