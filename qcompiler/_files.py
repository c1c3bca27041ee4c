"""Writing files so that a failure leaves what was there before."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from qcompiler._errors import CompileError
from qcompiler._target import Chunk


def as_bytes(chunk: Chunk) -> bytes | bytearray | memoryview:
    return np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data if isinstance(chunk, np.ndarray) else chunk


def write_files(folder: Path, files: Mapping[str, Iterable[Chunk]], durable: bool = True) -> None:
    """Write every file under a temporary name, then move them all into place."""
    drafts = {folder / name: folder / f".{uuid.uuid4().hex}.partial" for name in files}
    current = folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for (current, draft), chunks in zip(drafts.items(), files.values()):  # noqa: B007 (named in the error)
            with draft.open("xb") as file:
                file.writelines(map(as_bytes, chunks))
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        for current, draft in drafts.items():
            draft.replace(current)
    except OSError as error:
        raise CompileError(f"cannot write {current}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()
