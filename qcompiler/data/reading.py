"""Finding samples in whatever form they come."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qcompiler.data import arrays, image_files, images, streams
from qcompiler.data.folders import find_samples
from qcompiler.data.inputs import Input, by_name
from qcompiler.data.labels.indexes import is_index, listed_files
from qcompiler.data.listing import sample_files
from qcompiler.data.masks import without_masks
from qcompiler.data.plausibility import check_plausible
from qcompiler.data.samples import Samples
from qcompiler.options import values
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError

DEFAULT_MOST = 1000
SUFFIXES = frozenset({*arrays.SUFFIXES, *image_files.SUFFIXES, *image_files.UNREAD_SUFFIXES, ".pb"})


def read_samples(
    data: Any, model_inputs: Sequence[Input], options: Options, scratch: Path, most: int | None, split: str = "train"
) -> Samples:
    """At most `most` samples to calibrate or score on, all checked. The `split` is that of a data.yaml."""
    samples = _read(data, model_inputs, options, scratch, most, split)
    check_plausible(samples, model_inputs, options, _named(data))
    return samples


def read_every_sample(data: Any, model_inputs: Sequence[Input], options: Options, scratch: Path) -> Samples:
    """For a caller that pairs each with a label: none is left out, and they may be alike."""
    samples = _read(data, model_inputs, options, scratch, None, "val")
    if samples.warnings:
        raise UsageError(samples.warnings[0])
    for load in samples.loaders:
        load()
    return samples


def _named(data: Any) -> str:
    return str(data) if isinstance(data, str | os.PathLike) else "the data"


def _read(
    data: Any, model_inputs: Sequence[Input], options: Options, scratch: Path, most: int | None, split: str
) -> Samples:
    if isinstance(data, str | os.PathLike):
        samples = _from_path(values.path(data), model_inputs, options, scratch, most, split)
    elif isinstance(data, Mapping) or (hasattr(data, "shape") and len(model_inputs) == 1):
        samples = Samples(tuple(arrays.stacked(by_name(data, model_inputs, "the data"), model_inputs, "the data")))
    elif isinstance(data, Sequence) and data and all(isinstance(item, str | os.PathLike) for item in data):
        stored, photos = find_samples(
            [Path(item) for item in data], "the list of files", model_inputs, options, scratch
        )
        samples = (
            images.from_files(photos, "the list of files", model_inputs, options, most)
            if photos
            else Samples((*stored,))
        )
    elif isinstance(data, Sequence):
        samples = Samples(tuple(streams.from_items(data, model_inputs)))
    else:
        samples = streams.read_stream(data, model_inputs, scratch, most)
    if not samples:
        raise UsageError(f"{_named(data)} holds no samples")
    return samples.spread(most or len(samples))


def _from_path(
    path: Path, model_inputs: Sequence[Input], options: Options, scratch: Path, most: int | None, split: str
) -> Samples:
    if not path.exists():
        raise UsageError(f"cannot read {path}: there is no such file or folder")
    files = listed_files(path, split) if is_index(path) else sample_files(path)
    if len(files) == 1 and files[0].suffix.lower() in arrays.SUFFIXES:
        return Samples(tuple(arrays.stack_file(files[0], model_inputs, scratch)))
    stored, photos = find_samples(files, str(path), model_inputs, options, scratch)
    return (
        images.from_files(without_masks(photos), str(path), model_inputs, options, most)
        if photos
        else Samples((*stored,))
    )
