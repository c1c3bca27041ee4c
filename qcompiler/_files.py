"""Writing files so that a failure, or a kill, leaves what was there before."""

import errno
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from qcompiler._errors import CompileError
from qcompiler._target import Chunk

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OPEN_FILES = Path("/proc/self/fd")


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
                drafts[path] = draft = _Draft(Path(os.path.realpath(path)), mode)
                stack.callback(draft.discard)
                draft.write(chunks, durable)
            for step in (_Draft.close, _Draft.publish):  # closing can still fail for want of room
                for path in drafts:
                    step(drafts[path])
    except OSError as error:
        raise CompileError(f"cannot write {path}: {error.strerror}") from None


class _Draft:
    """A file being written. Where the system allows, it has no name until it is whole, so a kill leaves nothing."""

    def __init__(self, destination: Path, mode: int | None) -> None:
        self.destination, self.hidden = destination, destination.with_name(f".{uuid.uuid4().hex}.partial")
        self.mode = mode
        descriptor = _open_unnamed(destination.parent)
        self.unnamed = descriptor is not None
        self.file = self.hidden.open("xb") if descriptor is None else os.fdopen(descriptor, "wb")

    def write(self, chunks: Iterable[Chunk], durable: bool) -> None:
        self.file.writelines(map(as_bytes, chunks))
        self.file.flush()
        if durable:
            os.fsync(self.file.fileno())

    def close(self) -> None:
        if self.unnamed:  # Python follows the link only when given a descriptor; an absolute path ignores which
            os.link(_OPEN_FILES / str(self.file.fileno()), self.hidden, src_dir_fd=self.file.fileno())
        self.file.close()
        if self.mode is not None:
            with suppress(PermissionError):  # not every file system has modes
                self.hidden.chmod(self.mode)

    def publish(self) -> None:
        self.hidden.replace(self.destination)

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        self.hidden.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):  # not every file system has it
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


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
