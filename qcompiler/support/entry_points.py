"""The installed entry points. Listing them reads a file of every package, and a compile asks several times."""

import importlib.metadata
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def entry_points(group: str, name: str | None = None) -> importlib.metadata.EntryPoints:
    """A package that is installed while a program runs is found too, as it changes a folder on the path."""
    found = _in_group(group, tuple(map(_state_of, sys.path)))
    return found if name is None else found.select(name=name)


@lru_cache(maxsize=8)
def _in_group(group: str, _path: object) -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points(group=group)


def _state_of(folder: str) -> tuple[object, ...]:
    with suppress(OSError):
        status = Path(folder).stat()
        return folder, status.st_ino, status.st_mtime_ns
    return (folder,)
