"""Writing files so that a failure, or a kill, leaves what was there before."""

import errno
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qcompiler.support.errors import CompileError

Chunk = bytes | bytearray | memoryview | NDArray[Any]
LFS_POINTER = b"version https://git-lfs"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def as_bytes(chunk: Chunk) -> bytes | bytearray | memoryview:
    return np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data if isinstance(chunk, np.ndarray) else chunk


def write_files(
    folder: Path, files: Mapping[str, Iterable[Chunk]], durable: bool = True, mode: int | None = None
) -> None:
    """Write every file out of sight, then move them all into place. Without a `mode`, the umask decides."""
    path, drafts = folder, {}
    try:
        with ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            for name, chunks in files.items():
                path = folder / name
                if path.is_char_device() or path.is_fifo():  # such as /dev/null, which must not be replaced
                    with path.open("wb") as stream:
                        stream.writelines(map(as_bytes, chunks))
                    continue
                drafts[path] = draft = Path(os.path.realpath(path)).with_name(f".{uuid.uuid4().hex}.partial")
                stack.callback(draft.unlink, missing_ok=True)
                _write_draft(draft, chunks, durable, mode)
            for path, draft in drafts.items():
                draft.replace(os.path.realpath(path))
    except OSError as error:
        raise CompileError(f"cannot write {path}: {error.strerror}") from None


def write_paths(files: Mapping[Path, Iterable[Chunk]]) -> None:
    """As `write_files`, for files in several folders."""
    for folder in {path.parent for path in files}:
        write_files(folder, {})
    write_files(Path(), {str(path): chunks for path, chunks in files.items()})


def _write_draft(draft: Path, chunks: Iterable[Chunk], durable: bool, mode: int | None) -> None:
    with draft.open("xb") as file:
        file.writelines(map(as_bytes, chunks))
        file.flush()
        if durable:
            os.fsync(file.fileno())
    if mode is not None:
        with suppress(PermissionError):  # not every file system has modes
            draft.chmod(mode)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. Running out of room in it is an error that says so."""
    try:
        with tempfile.TemporaryDirectory(prefix="qcompile-", ignore_cleanup_errors=True) as name:
            yield Path(name)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise CompileError(
            f"cannot write temporary files in {tempfile.gettempdir()}: {error.strerror}. "
            "Free some room there, or set TMPDIR to another folder."
        ) from None
