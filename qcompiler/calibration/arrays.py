"""Samples from .npy, .npz and TensorProto files. Stacks are read a slice at a time, so memory is flat in samples."""

import math
import struct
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

from qcompiler._errors import UsageError, first_line
from qcompiler.calibration.ports import Feeds, Port, conform, match_keys
from qcompiler.ir import Array

Loader = Callable[[], Feeds]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, DecodeError) as error:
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

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            if self.member and self.member.compress_type != zipfile.ZIP_STORED:
                with zipfile.ZipFile(file) as archive, archive.open(self.member) as packed:
                    yield packed
                return
            if self.member:  # zipfile would seek by reading everything on the way
                file.seek(self.member.header_offset + 26)
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            yield file

    def read(self, index: int = 0, shape: tuple[int, ...] | None = None) -> Array:
        """The whole array, or the `index`-th block of this shape."""
        shape = self.shape if shape is None else shape
        with _reading(self.path), self._open() as file:
            if self.fortran:
                return np.asarray(np.lib.format.read_array(file).reshape(-1, *shape)[index])
            size = math.prod(shape) * self.dtype.itemsize
            file.seek(self.header + index * size, 1)
            return np.frombuffer(file.read(size), self.dtype).reshape(shape)


def _members(path: Path, ports: Sequence[Port]) -> dict[str, _Stored]:
    if path.suffix.lower() == ".npy":
        if len(ports) != 1:
            raise UsageError(f"{path} holds one array, but the model has {len(ports)} inputs: use an .npz, by name")
        return {ports[0].name: _Stored(path)}
    with _reading(path), zipfile.ZipFile(path) as archive:
        infos = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
    return {name: _Stored(path, infos[key]) for name, key in match_keys(list(infos), ports, str(path)).items()}


def split_stack(port: Port, shape: tuple[int, ...], where: str) -> tuple[int, tuple[int, ...]]:
    """How many samples an array holds, and the shape of each."""
    if shape and port.fits(shape[1:]):
        return shape[0], shape[1:]
    if shape and port.shape:
        batch = port.shape[0] if isinstance(port.shape[0], int) else 1
        if batch and shape[0] % batch == 0 and port.fits((batch, *shape[1:])):
            return shape[0] // batch, (batch, *shape[1:])
    if port.fits(shape) or port.fits((1, *shape)):
        return 1, shape
    raise port.misfit(shape, where)


def stacked(members: dict[str, Any], ports: Sequence[Port], where: str) -> list[Loader]:
    """Samples from one array for each input. An input with a single sample is the same in all."""
    splits = {port.name: split_stack(port, tuple(members[port.name].shape), where) for port in ports}
    counts = {count for count, _ in splits.values()}
    if len(counts - {1}) > 1:
        found = ", ".join(f"{count} for '{name}'" for name, (count, _) in splits.items())
        raise UsageError(f"{where} holds different numbers of samples: {found}")

    def block(name: str, index: int) -> Array:
        (count, shape), member = splits[name], members[name]
        if isinstance(member, _Stored):
            return member.read(index % count, shape)
        return np.asarray(member.reshape(count, *shape)[index % count])

    def load(index: int) -> Feeds:
        return conform({name: block(name, index) for name in splits}, ports, f"{where}, sample {index}")

    return [partial(load, index) for index in range(0 if 0 in counts else max(counts, default=1))]


def stack_file(path: Path, ports: Sequence[Port]) -> list[Loader]:
    return stacked(_members(path, ports), ports, str(path))


def sample_file(path: Path, ports: Sequence[Port]) -> Feeds:
    return conform({name: member.read() for name, member in _members(path, ports).items()}, ports, str(path))


def test_data_set(folder: Path, ports: Sequence[Port]) -> Feeds:
    """ONNX's own layout: input_0.pb, input_1.pb and so on."""
    with _reading(folder):
        files = sorted(folder.glob("input_*.pb"), key=lambda file: (len(file.name), file.name))
        tensors = [onnx.TensorProto.FromString(file.read_bytes()) for file in files]
        arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
        by_name = all(port.name in arrays for port in ports)
        return conform(arrays if by_name else [*map(onnx.numpy_helper.to_array, tensors)], ports, str(folder))
