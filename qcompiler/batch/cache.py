"""Finished jobs, by key. Every file appears whole or not at all, so builds need no locks."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from qcompiler.support.digests import file_digest, holds
from qcompiler.support.errors import CompileError, UsageError
from qcompiler.support.files import write_files

CACHE_VERSION = 1
_KINDS = ("jobs", "files", "recipes", "statistics")
REPORT = ".report"  # its name among an entry's files


@dataclass(frozen=True)
class Entry:
    """What a compile left: its files' digests by name, the model last, and what it said. No gate has had a say."""

    files: Mapping[str, str]
    reports: Mapping[str, str]  # one in JSON, if any was asked for; each form is made from it
    sqnr_db: Mapping[str, float]
    warnings: list[str]
    loaded: Mapping[str, str] = field(default_factory=dict)  # as `loaded_files.digests` gives them
    figures: Mapping[str, Any] = field(default_factory=dict)  # the fields of a Figures
    findings: Mapping[str, Any] = field(default_factory=dict)  # and of a Findings


@dataclass(frozen=True)
class Cache:
    root: Path
    shared: bool = False  # with its group; otherwise only its owner may look in it

    @property
    def store(self) -> Path:
        return self.root / f"v{CACHE_VERSION}"

    @property
    def file_mode(self) -> int:
        return 0o660 if self.shared else 0o600

    def folder(self, kind: str) -> Path:
        return self.store / kind

    def file(self, digest: str) -> Path:
        return self.folder("files") / digest

    def check_owner(self) -> None:
        if not self.shared and self.store.exists() and not _is_mine(self.store):
            raise UsageError(
                f"the cache {self.root} belongs to another user, who could change your outputs. "
                "Name another with --cache-dir, or trust it with --share-cache."
            )

    def open(self) -> None:
        """Make its folders. The modes are set whatever the umask, and on what an earlier build left too."""
        folder_mode = stat.S_ISGID | 0o770 if self.shared else 0o700  # new files take the folder's group
        try:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            self.store.mkdir(0o700, exist_ok=True)
            self.check_owner()
            for kind in _KINDS:
                self.folder(kind).mkdir(0o700, exist_ok=True)
                _set_mode(self.folder(kind), folder_mode)
            if stat.S_IMODE(self.store.stat().st_mode) != folder_mode:
                for file in (file for kind in _KINDS for file in self.folder(kind).iterdir()):
                    _set_mode(file, self.file_mode)
                _set_mode(self.store, folder_mode)
            if self.shared:
                _set_mode(self.root, stat.S_IMODE(self.root.stat().st_mode) | 0o050)
        except OSError as error:
            raise CompileError(f"cannot use the cache {self.root}: {error.strerror}; see --cache-dir") from None

    def find(self, key: str) -> Entry | None:
        """An entry that is damaged, or lacks a file, is as good as none."""
        try:
            record = json.loads((self.folder("jobs") / f"{key}.json").read_bytes())
            # Records from before checksums also lack `loaded`.
            if "loaded" in record and record.pop("checksum") != _checksum(key, record):
                return None
            entry = Entry(**record)
            files = [*entry.files.items(), *entry.reports.items()]
            sound = all(name == Path(name).name and holds(self.file(d), d) for name, d in files)
        except (OSError, ValueError, TypeError, AttributeError, KeyError, RecursionError):
            return None
        return entry if sound and entry.files else None

    def add(self, key: str, entry: Entry, staged: Path) -> None:
        """`staged` has the entry's files. The entry comes last, so that it never names a missing one."""
        files = {digest: staged / name for name, digest in {**entry.files, **entry.reports}.items()}
        new = {digest: blocks(path) for digest, path in files.items() if not holds(self.file(digest), digest)}
        write_files(self.folder("files"), new, mode=self.file_mode)
        self._write("jobs", key, asdict(entry))

    def last_recipe(self, output: Path) -> dict[str, Any] | None:
        """What the job with this output was last made from. It only serves to say why that job is compiled again."""
        key = _path_key(output)
        try:
            record = json.loads((self.folder("recipes") / f"{key}.json").read_bytes())
            return record if record.pop("checksum") == _checksum(key, record) else None
        except (OSError, ValueError, TypeError, AttributeError, KeyError, RecursionError):
            return None

    def note_recipe(self, output: Path, recipe: Mapping[str, Any]) -> None:
        if self.last_recipe(output) != recipe:
            with suppress(CompileError):  # a cache that may only be read still serves
                self._write("recipes", _path_key(output), recipe)

    def _write(self, kind: str, key: str, record: Mapping[str, Any]) -> None:
        text = json.dumps({**record, "checksum": _checksum(key, record)}, indent=1)
        write_files(self.folder(kind), {f"{key}.json": [text.encode()]}, mode=self.file_mode)

    def has_copy_of(self, file: Path) -> bool:
        return os.path.isfile(self.file(file_digest(file)))  # noqa: PTH113 (Path's raises without access)


def _path_key(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.as_posix())).hexdigest()


def _checksum(key: str, record: Mapping[str, Any]) -> str:
    """It covers the key too, so that one job's record cannot stand in for another's."""
    return hashlib.sha256(json.dumps([key, record]).encode()).hexdigest()


def _is_mine(path: Path) -> bool:
    return not hasattr(os, "geteuid") or path.stat().st_uid == os.geteuid()


def _set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError, FileNotFoundError):  # a file system may have no modes, and another build may be here
        if not path.is_symlink() and _is_mine(path) and stat.S_IMODE(path.stat().st_mode) != mode:
            path.chmod(mode)


def blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            yield block
