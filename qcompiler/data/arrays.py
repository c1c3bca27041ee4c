"""Samples from .npy, .npz and TensorProto files. Stacks are read a slice at a time, so memory is flat in samples."""

import math
import shutil
import struct
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from qcompiler.data.inputs import Feeds, Input, by_name, conform, match_keys
from qcompiler.ir import Array
from qcompiler.support.errors import UsageError, first_line
from qcompiler.support.files import LFS_POINTER, NO_ROOM

Loader = Callable[[], Feeds]
SUFFIXES = (".npz", ".npy")
_ZIP_NAME_LENGTHS = 26  # where a member's header gives the lengths of the name and extra field that end it
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    tokenize.TokenError,
    DecodeError,
)
_NOT_ARRAYS = {
    LFS_POINTER: "a Git LFS pointer, not the data itself: run `git lfs pull`",
    b"\x80": "pickled, and is not loaded since a pickle can run code. Save plain arrays with numpy.savez.",
}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise
        raise UsageError(f"cannot read {path}: {first_line(error)}") from None


class _Stored:
    """One array in an .npy file or an .npz archive."""

    def __init__(self, path: Path, member: zipfile.ZipInfo | None = None) -> None:
        self.path, self.member = path, member
        with _reading(path), self._open() as file:
            start = file.tell()
            old = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            self.shape, self.fortran, self.dtype = read_header(file)
            self.header = file.tell() - start
        if self.dtype.hasobject:
            raise UsageError(
                f"{path} holds pickled objects, which are not loaded since they can run code. "
                "Save plain arrays, one .npz a sample if their shapes differ."
            )
        size = member.file_size if member else path.stat().st_size
        if size < self.header + math.prod(self.shape) * self.dtype.itemsize:
            raise UsageError(f"{path} is truncated: it is too short for an array of shape {list(self.shape)}")

    @property
    def compressed(self) -> bool:
        return self.member is not None and self.member.compress_type != zipfile.ZIP_STORED

    def unpack(self, scratch: Path) -> None:
        """Move to a plain file, since every seek in a compressed one inflates it from its start."""
        with (
            _reading(self.path),
            self._open() as packed,
            tempfile.NamedTemporaryFile(dir=scratch, delete=False) as plain,
        ):
            shutil.copyfileobj(packed, plain)
        self.path, self.member = Path(plain.name), None

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            if self.member and self.compressed:
                with zipfile.ZipFile(file) as archive, archive.open(self.member) as packed:
                    yield packed
                return
            if self.member:  # zipfile would seek by reading everything on the way
                file.seek(self.member.header_offset + _ZIP_NAME_LENGTHS)
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            yield file

    def read(self, index: int = 0, shape: tuple[int, ...] | None = None) -> Array:
        """The whole array, or the `index`-th block of this shape."""
        shape = self.shape if shape is None else shape
        with _reading(self.path), self._open() as file:
            start = file.tell() + self.header
            if self.fortran and self.compressed:
                return np.asarray(np.lib.format.read_array(file).reshape(-1, *shape)[index])
            if self.fortran:
                rows = np.memmap(self.path, self.dtype, "r", start, self.shape, "F")
                count = rows.size // math.prod(shape)
                return np.array(np.split(rows, count)[index] if count > 1 else rows, order="C").reshape(shape)
            size = math.prod(shape) * self.dtype.itemsize
            file.seek(start + index * size)
            return np.frombuffer(file.read(size), self.dtype).reshape(shape)


def _members(path: Path, model_inputs: Sequence[Input]) -> dict[str, _Stored]:
    with _reading(path), path.open("rb") as file:
        head = file.read(64)
    for magic, kind in _NOT_ARRAYS.items():
        if head.startswith(magic):
            raise UsageError(f"{path} is {kind}")
    if path.suffix.lower() == ".npy":
        if len(model_inputs) != 1:
            raise UsageError(
                f"{path} holds one array, but the model has {len(model_inputs)} inputs: use an .npz, by name"
            )
        return {model_inputs[0].name: _Stored(path)}
    with _reading(path), zipfile.ZipFile(path) as archive:
        infos = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
    return {name: _Stored(path, infos[key]) for name, key in match_keys(list(infos), model_inputs, str(path)).items()}


def split_stack(model_input: Input, shape: tuple[int, ...], where: str) -> tuple[int, tuple[int, ...]]:
    """How many samples an array holds, and the shape of each."""
    if shape and model_input.fits(shape[1:]):
        return shape[0], shape[1:]
    if shape and model_input.shape:
        batch = model_input.shape[0] if isinstance(model_input.shape[0], int) else 1
        if batch and shape[0] % batch == 0 and model_input.fits((batch, *shape[1:])):
            return shape[0] // batch, (batch, *shape[1:])
    if model_input.takes(shape):
        return 1, shape
    raise model_input.shape_error(shape, where)


def stacked(members: dict[str, Any], model_inputs: Sequence[Input], where: str) -> list[Loader]:
    """Samples from one array for each input. An input with a single sample is the same in all."""
    splits = {
        model_input.name: split_stack(model_input, tuple(members[model_input.name].shape), where)
        for model_input in model_inputs
    }
    counts = {count for count, _ in splits.values()}
    if len(counts - {1}) > 1:
        found = ", ".join(f"{count} for '{name}'" for name, (count, _) in splits.items())
        raise UsageError(f"{where} holds different numbers of samples: {found}")
    total = 0 if 0 in counts else max(counts, default=1)

    def block(name: str, index: int) -> Array:
        (count, shape), member = splits[name], members[name]
        if isinstance(member, _Stored):
            return member.read(index % count, shape)
        return np.asarray(member.reshape(count, *shape)[index % count])

    def load(index: int) -> Feeds:
        sample = {name: block(name, index) for name in splits}
        return conform(sample, model_inputs, f"{where}, sample {index}" if total > 1 else where)

    return [partial(load, index) for index in range(total)]


def stack_file(path: Path, model_inputs: Sequence[Input], scratch: Path) -> list[Loader]:
    members = _members(path, model_inputs)
    loaders = stacked(members, model_inputs, str(path))
    for member in members.values():
        if member.compressed:
            member.unpack(scratch)
    return loaders


def batch(item: Any, model_inputs: Sequence[Input], where: str) -> list[Loader]:
    """The samples in one item of an iterable: itself, or several if it is a batch as a DataLoader gives."""
    arrays = by_name(item, model_inputs, where)
    fits = all(model_input.takes(arrays[model_input.name].shape) for model_input in model_inputs)
    if fits and not (
        model_inputs
        and all(model_input.takes_any_batch and arrays[model_input.name].size for model_input in model_inputs)
    ):
        return [partial(conform, arrays, model_inputs, where)]
    return stacked(arrays, model_inputs, where)


def fits(path: Path, model_inputs: Sequence[Input], whole: bool = False) -> bool:
    """Whether a file holds samples for these inputs, by its headers. With `whole`, exactly one."""
    try:
        members = _members(path, model_inputs)
        stacked(members, model_inputs, str(path))
    except UsageError:
        return False
    return all(
        (model_input.dtype.kind in "iub") == (members[model_input.name].dtype.kind in "iub")
        and (not whole or model_input.takes(members[model_input.name].shape))
        for model_input in model_inputs
    )


def sample_file(path: Path, model_inputs: Sequence[Input]) -> Feeds:
    return conform(
        {name: member.read() for name, member in _members(path, model_inputs).items()}, model_inputs, str(path)
    )


def test_data_set(folder: Path, model_inputs: Sequence[Input]) -> Feeds:
    """ONNX's own layout: input_0.pb, input_1.pb and so on."""
    with _reading(folder):
        files = sorted(folder.glob("input_*.pb"), key=lambda file: (len(file.name), file.name))
        tensors = [onnx.TensorProto.FromString(file.read_bytes()) for file in files]
        arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
        named = all(model_input.name in arrays for model_input in model_inputs)
        return conform(arrays if named else [*map(onnx.numpy_helper.to_array, tensors)], model_inputs, str(folder))
