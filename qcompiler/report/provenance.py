"""What a file was made from: the hashes of its source and its data, and the versions that matter."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from qcompiler.data.reading import SUFFIXES, sample_files
from qcompiler.frontends.onnx_file import data_files
from qcompiler.options.table import Options
from qcompiler.report.libraries import libraries
from qcompiler.support.digests import chunks_digest, file_digest, stamp
from qcompiler.target.target import Context

ROLES = ("source", "external_data", "calib", "eval", "labels")


@dataclass(frozen=True)
class Files:
    """What one option reads, from the path that it names."""

    named: Path
    paths: Sequence[Path]

    def digest(self) -> str:
        """A lone file's own. Of several, names count too, since they order the samples and label them."""
        if list(self.paths) == [self.named]:
            return file_digest(self.named)
        base = self.named if self.named.is_dir() else self.named.parent
        lines = (f"{file_digest(path)}  {Path(os.path.relpath(path, base)).as_posix()}\n" for path in self.paths)
        return chunks_digest(map(os.fsencode, lines))


def files_by_role(model: Any, options: Options, folder: Path = Path()) -> dict[str, Files]:
    """Of the inputs that are paths. Raises CompileError or OSError if one cannot be read."""
    found = {}
    if isinstance(model, str | os.PathLike):
        found["source"] = Files(path := (folder / model).absolute(), [path])
        if weights := data_files(path):
            found["external_data"] = Files(path, weights)
    for role in ("calib", "eval", "labels"):
        if isinstance(given := getattr(options, role), Path):
            path = (folder / given).absolute()
            found[role] = Files(path, [f for f in sample_files(path) if f == path or f.suffix.lower() in SUFFIXES])
    return found


def provenance_json(digests: Mapping[str, str | None], model: Any, options: Options) -> dict[str, Any]:
    is_path = isinstance(model, str | os.PathLike)
    pytorch = Path(model).suffix == ".pt2" if is_path else not isinstance(model, onnx.ModelProto)
    return {role: digests.get(role) for role in ROLES} | {
        "versions": libraries(options, pytorch),
        "platform": f"{platform.system()} {platform.machine()}",
    }


class Provenance:
    """Of one compile. Files are hashed only for a report, since a folder may hold far more than was sampled."""

    def __init__(self, model: Any, context: Context) -> None:
        options, data = context.options, context.data
        self._model, self._source, self._options = model, context.reference.source, options
        self._files = files_by_role(model, options)
        self._stamps = {role: list(map(stamp, files.paths)) for role, files in self._files.items()}
        self._in_memory = {}  # at once, since the caller may change these
        if options.calib is not None and "calib" not in self._files:
            held_out = data.validation_digests if options.eval is None else []
            self._in_memory["calib"] = chunks_digest([*data.fit_digests, *held_out])
        if options.eval is not None and "eval" not in self._files:
            self._in_memory["eval"] = chunks_digest(data.validation_digests)

    def as_json(self) -> dict[str, Any]:
        digests = {role: self._if_unchanged(role) for role in self._files} | self._in_memory
        if "source" not in digests:
            skeleton = self._source.model.SerializeToString(deterministic=True)
            digests["source"] = chunks_digest([skeleton, *self._source.arrays.values()])
        return provenance_json(digests, self._model, self._options)

    def _if_unchanged(self, role: str) -> str | None:
        files = self._files[role]
        try:
            return files.digest() if list(map(stamp, files.paths)) == self._stamps[role] else None
        except OSError:
            return None
