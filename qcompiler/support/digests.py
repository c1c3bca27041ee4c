"""The SHA-256 of files."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from qcompiler.support.files import Chunk, as_bytes


def chunks_digest(chunks: Iterable[Chunk]) -> str:
    """Of the file that they would make."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(as_bytes(chunk))
    return digest.hexdigest()


def stamp(path: Path) -> tuple[int, ...]:
    """What changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_digest(path: Path) -> str:
    return _file_digest(path, stamp(path))


def holds(path: Path, digest: str) -> bool:
    try:
        return path.is_file() and file_digest(path) == digest
    except PermissionError:
        return False


@lru_cache(maxsize=1 << 17)
def _file_digest(path: Path, _stamp: tuple[int, ...]) -> str:
    """Remembered while the file is unchanged, since jobs share models and data."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
