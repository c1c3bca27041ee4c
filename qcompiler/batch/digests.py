"""The SHA-256 of files."""

import hashlib
from functools import lru_cache
from pathlib import Path


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def holds(path: Path, digest: str) -> bool:
    try:
        return path.is_file() and file_digest(path) == digest
    except PermissionError:
        return False


@lru_cache(maxsize=1 << 17)
def _file_digest(path: Path, *_status: int) -> str:
    """Remembered while the file is unchanged, since jobs share models and data."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
