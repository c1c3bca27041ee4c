"""Finished jobs, by key. Every file appears whole or not at all and is never changed, so builds need no locks."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from qcompiler._files import write_files
from qcompiler.batch.keys import file_digest

CACHE_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """What a compile left: its files' digests by name, the model last, and what it said."""

    files: Mapping[str, str]
    reports: Mapping[str, str]
    sqnr_db: Mapping[str, float]
    warnings: list[str]


@dataclass(frozen=True)
class Cache:
    root: Path

    def folder(self, kind: str) -> Path:
        return self.root / f"v{CACHE_VERSION}" / kind

    def find(self, key: str) -> Entry | None:
        """An entry that is damaged, or lacks a file, is as good as none."""
        try:
            entry = Entry(**json.loads((self.folder("jobs") / f"{key}.json").read_bytes()))
            files = [*entry.files.items(), *entry.reports.items()]
            sound = all(name == Path(name).name and holds(self.folder("files") / d, d) for name, d in files)
        except (OSError, ValueError, TypeError, AttributeError):
            return None
        return entry if sound else None

    def add(self, key: str, entry: Entry, staged: Path) -> None:
        """`staged` has the entry's files. The entry comes last, so that it never names a missing one."""
        files = {digest: staged / name for name, digest in {**entry.files, **entry.reports}.items()}
        copy_changed(self.folder("files"), {digest: (file, digest) for digest, file in files.items()})
        write_files(self.folder("jobs"), {f"{key}.json": [json.dumps(asdict(entry), indent=1).encode()]})


def holds(path: Path, digest: str) -> bool:
    return path.is_file() and file_digest(path) == digest


def copy_changed(folder: Path, files: Mapping[str, tuple[Path, str]]) -> None:
    """Put each source in the folder under its name, leaving untouched a file that already has its digest."""
    changed = {name: _blocks(source) for name, (source, digest) in files.items() if not holds(folder / name, digest)}
    if changed:
        write_files(folder, changed)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            yield block
