"""Keeping calibration statistics between compiles, under a digest of the graph, the taps and the samples."""

import hashlib
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Graph, Tensor
from qcompiler.ir.annotations import Channels
from qcompiler.ir.exporter import export
from qcompiler.support.files import as_bytes, write_files

FORMAT_VERSION = 1
Tap = tuple[Tensor, int | None]  # a tensor, and its channel axis if channels are told apart
Observe = Callable[[Graph, Sequence[Tap], Iterable[Feeds]], dict[Tap, Channels]]

_PARTS = [field.name for field in fields(Channels)]
_store: ContextVar[tuple[Path, str, int] | None] = ContextVar("store", default=None)


@contextmanager
def reusing_statistics(folder: Path, toolchain: str, mode: int = 0o600) -> Iterator[None]:
    """Within the block, statistics are kept in this folder. Those from another toolchain are not used."""
    token = _store.set((folder, toolchain, mode))
    try:
        yield
    finally:
        _store.reset(token)


def reusable(observe: Observe) -> Observe:
    @wraps(observe)
    def reuse(graph: Graph, taps: Sequence[Tap], samples: Iterable[Feeds]) -> dict[Tap, Channels]:
        if (store := _store.get()) is None:
            return observe(graph, taps, samples)
        folder, toolchain, mode = store
        exported = export(graph, [tensor for tensor, _ in taps])
        digest = hashlib.sha256(repr((toolchain, [axis for _, axis in taps])).encode())
        digest.update(exported.model.SerializeToString(deterministic=True))
        for array in exported.arrays.values():
            digest.update(as_bytes(array))
        with tempfile.TemporaryFile() as spool:  # the samples come once, and the key needs them all
            names = []
            for feeds in samples:
                names.append(list(feeds))
                for name, value in feeds.items():
                    digest.update(repr((name, value.dtype, value.shape)).encode())
                    digest.update(as_bytes(value))
                    np.save(spool, value, allow_pickle=False)
            file = folder / f"{digest.hexdigest()}.npz"
            if (found := read_statistics(file, sealed=True)) is not None:
                return {taps[index]: channels for index, channels in found.items()}
            spool.seek(0)
            seen = observe(graph, taps, ({name: np.load(spool) for name in keys} for keys in names))
        _write_statistics(file, {index: seen[tap] for index, tap in enumerate(taps) if tap in seen}, mode)
        return seen

    return reuse


def read_statistics(file: Path, sealed: bool = False) -> dict[int, Channels] | None:
    """By the tap's position. None if the file is missing, damaged or of another version.

    With `sealed`, also if it has no checksum, as this toolchain's files all do.
    """
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            arrays = dict(archive)
        checksum = arrays.pop("checksum", None)
        if arrays["version"] != FORMAT_VERSION:
            return None
        if (sealed or checksum is not None) and str(checksum) != _checksum(file, arrays):
            return None
        return {i: Channels(*(arrays[f"{i}.{part}"] for part in _PARTS)) for i in arrays["taps"].tolist()}
    except Exception:  # zipfile, its codecs and numpy's parser each raise their own kinds on damage
        return None


def _write_statistics(file: Path, seen: dict[int, Channels], mode: int) -> None:
    arrays: dict[str, Any] = {f"{i}.{part}": np.asarray(getattr(seen[i], part)) for i in seen for part in _PARTS}
    arrays |= {"version": np.array(FORMAT_VERSION), "taps": np.array(list(seen), np.int64)}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays, checksum=_checksum(file, arrays))
    write_files(file.parent, {file.name: [buffer.getbuffer()]}, durable=False, mode=mode)


def _checksum(file: Path, arrays: dict[str, Any]) -> str:
    """The archive's own checksums miss its directory, an array that is read short, and a file under another key."""
    digest = hashlib.sha256(file.name.encode())
    for name, array in sorted(arrays.items()):
        digest.update(repr((name, array.dtype.str, array.shape)).encode())
        digest.update(as_bytes(array))
    return digest.hexdigest()
