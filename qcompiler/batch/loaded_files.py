"""The modules and data files that a plugin's job really read, which no list of its package's files can foretell."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from qcompiler.support.digests import file_digest, holds

_ON_IMPORT_PATH = "import:"
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")


def watch() -> Callable[[], set[Path]]:
    """Returns a function that gives what this process has imported, and has opened to read since this call."""
    read, written = set[Path](), set[Path]()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            (written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else read).add(
                Path(os.fsdecode(arguments[0])).absolute()
            )

    def so_far() -> set[Path]:
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        return {Path(file).absolute() for file in files if isinstance(file, str)} | (read - written)

    sys.addaudithook(note)
    return so_far


def digests(files: Iterable[Path], covered: Iterable[Path]) -> dict[str, str]:
    """By names that hold in another copy of the current folder and of the import path.

    What lies in `covered` is left out: the job's key stands for it, or it is no input.
    """
    skipped = {path.absolute() for path in (*covered, *map(Path, _SYSTEM_FOLDERS))}
    return {
        _portable_name(file): file_digest(file)
        for file in sorted(files)
        if skipped.isdisjoint((file, *file.parents))
        and not _is_bookkeeping(file)
        and os.access(file, os.R_OK)
        and file.is_file()
    }


def first_changed(loaded: Mapping[str, str], folder: Path) -> Path | None:
    """`folder` is the one that the job runs in."""
    for name, digest in loaded.items():
        file = folder / name
        if name.startswith(_ON_IMPORT_PATH):
            relative = Path(name.removeprefix(_ON_IMPORT_PATH))
            file = next((root / relative for root in _import_path() if (root / relative).is_file()), relative)
        if not holds(file, digest):
            return file
    return None


def _is_bookkeeping(file: Path) -> bool:
    return file.parent.name == "__pycache__" or file.parent.suffix in (".dist-info", ".egg-info")


def _import_path() -> list[Path]:
    """As a job has it: without the folder that Python puts first, the script's or the current one."""
    return [Path(entry).absolute() for entry in sys.path[not sys.flags.safe_path :]]


def _portable_name(file: Path) -> str:
    roots = [root for root in _import_path() if file.is_relative_to(root)]
    if roots:
        return _ON_IMPORT_PATH + file.relative_to(max(roots, key=lambda root: len(root.parts))).as_posix()
    return (file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file).as_posix()
