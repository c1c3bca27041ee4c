"""Cache keys: digests of everything that a job's files depend on."""

import hashlib
import importlib.metadata
import importlib.util
import json
import mmap
import platform
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import qcompiler
from qcompiler._registry import GROUP
from qcompiler.batch.jobs import Job
from qcompiler.calibration.reading import SUFFIXES, sample_files
from qcompiler.frontends.onnx_file import data_files

_INPUTS = ("calib", "eval", "labels")
_IRRELEVANT_EXTRAS = re.compile(r"""extra\s*==\s*["'](dev|dask)["']""")


def job_key(job: Job) -> str:
    """Raises CompileError or OSError if an input cannot be read."""
    options, model = job.options, job.folder / job.model
    settings = options.as_json() | {"output": job.output.name, "report": [path.name for path in options.report]}
    inputs = {name: _contents(job.folder / path) for name in _INPUTS if (path := getattr(options, name))}
    if not options.report:  # which quotes the paths
        settings |= dict.fromkeys(_INPUTS)
    settings["set_input"] = job.settings.get("set_input")  # as_json only names a table
    weights = data_files(model) if _may_have_external_data(model) else []
    files = [model.suffix, *map(file_digest, (model, *weights))]
    return _digest([files, inputs, settings, toolchain(), _plugin(job.target)])


def toolchain() -> str:
    """The compiler and its libraries. Its source counts too, since a checkout changes under one version."""
    core, passes, backends = (_package_folder(f"qcompiler{part}") for part in ("", ".passes", ".backends"))
    sources = [_sources(folder) for folder in (core, passes, backends)]
    return _digest([qcompiler.__version__, sources, _versions("qcompiler"), platform.system(), platform.machine()])


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1 << 17)
def _file_digest(path: Path, *_status: int) -> str:
    """Remembered while the file is unchanged, since jobs share models and data."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _contents(path: Path) -> list[tuple[str, str]]:
    """In a folder, names count since they order the samples, and files that cannot be samples do not."""
    files = [file for file in sample_files(path) if file == path or file.suffix.lower() in SUFFIXES]
    return [(file.relative_to(path).as_posix() + file.suffix, file_digest(file)) for file in files]


def _may_have_external_data(model: Path) -> bool:
    """A search for the key that names the file is far cheaper than parsing."""
    if model.suffix == ".pt2":
        return False
    if not model.is_file() or not model.stat().st_size:
        return True  # so that the frontend says what is wrong with it
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"location") >= 0


def _plugin(target: str) -> list[Any]:
    return [
        (entry.value, _versions(entry.dist.name), _sources(_package_folder(entry.module.partition(".")[0])))
        for entry in importlib.metadata.entry_points(group=GROUP, name=target)
        if entry.dist
    ]


def _package_folder(name: str) -> Path | None:
    """Or the file, for a lone module."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def _sources(package: Path | None) -> list[str]:
    return [file_digest(f) for f in sample_files(package) if "__pycache__" not in f.parts] if package else []


def _versions(distribution: str) -> dict[str, str]:
    """Its own, and those of the installed libraries that it names."""
    required = [line for line in importlib.metadata.requires(distribution) or () if not _IRRELEVANT_EXTRAS.search(line)]
    versions = {}
    for name in (distribution, *(re.split(r"[^\w.-]", line)[0] for line in required)):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
