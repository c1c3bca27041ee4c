"""Finding samples in whatever form they come."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler._errors import UsageError, listing
from qcompiler._options import Options
from qcompiler.calibration import arrays, images
from qcompiler.calibration.arrays import Loader
from qcompiler.calibration.ports import Feeds, Port, by_name
from qcompiler.calibration.samples import Samples

DEFAULT_MOST = 1000
SUFFIXES = frozenset({*arrays.SUFFIXES, *images.SUFFIXES, ".pb"})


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
