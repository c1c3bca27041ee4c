"""The files under a folder, in a settled order."""

import os
import re
from pathlib import Path

from qcompiler.support.errors import UsageError


def natural(name: str | Path) -> list[str | int]:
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
    return sorted(filter(Path.is_file, files), key=lambda file: (natural(file.stem), file))


def _unreadable(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")
