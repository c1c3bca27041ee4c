"""Cache keys: digests of everything that a job's files are known to depend on before it runs."""

import hashlib
import importlib.metadata
import importlib.util
import json
import platform
import re
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from qcompiler.batch.digests import file_digest
from qcompiler.batch.job import Job
from qcompiler.data.listing import sample_files
from qcompiler.data.reading import SUFFIXES
from qcompiler.frontends.onnx_file import data_files
from qcompiler.support.version import VERSION
from qcompiler.target.registry import entry_point, is_built_in

_INPUTS = ("calib", "eval", "labels")
_RELEVANT_EXTRAS = ("heic", "micro", "torch")  # of ours; the others cannot change a file


@dataclass(frozen=True)
class Fingerprint:
    """A job's inputs and tools, as one machine sees them."""

    digests: Mapping[str, str]  # by what a message calls each
    versions: Mapping[str, str]  # of libraries

    def differences(self, other: "Fingerprint") -> list[str]:
        """A library that one side lacks is not one: it belongs to an extra, or to another platform."""
        found = [name for name, digest in self.digests.items() if other.digests.get(name) != digest]
        versions = ((name, version, other.versions.get(name, version)) for name, version in self.versions.items())
        return found + [f"{name} ({theirs}, not {ours})" for name, ours, theirs in versions if ours != theirs]


def fingerprint(job: Job) -> Fingerprint:
    """Raises CompileError or OSError if an input cannot be read."""
    options, model = job.options, job.folder / job.model
    weights = data_files(model)
    digests = {"the model": _digest([model.suffix, *map(file_digest, (model, *weights))])}
    digests |= {
        f"`{name}`": _digest(_contents(job.folder / path)) for name in _INPUTS if (path := getattr(options, name))
    }
    digests["qcompiler"], versions = _compiler(), _versions("qcompiler")
    if not is_built_in(job.target):
        entry = entry_point(job.target)
        digests["the target's plugin"] = _plugin(entry)
        versions |= _versions(entry.dist.name) if entry.dist else {}
    return Fingerprint(digests, versions)


def job_key(job: Job) -> str:
    options = job.options
    settings = options.as_json() | {"output": job.output.name, "report": [path.name for path in options.report]}
    if not options.report:  # which quotes the paths
        settings |= dict.fromkeys(_INPUTS)
    settings["set_input"] = job.settings.get("set_input")  # as_json only names a table
    return _digest([asdict(fingerprint(job)), settings, platform.system(), platform.machine()])


def toolchain() -> str:
    return _digest([_compiler(), _versions("qcompiler"), platform.system(), platform.machine()])


def toolchain_paths() -> list[Path]:
    """Where the code is that `toolchain` stands for, and Python's own."""
    libraries = {
        Path(file.locate()).parent
        for name in _versions("qcompiler").keys() - {"qcompiler"}
        for file in importlib.metadata.files(name) or ()
        if len(file.parts) == 2 and file.name == "__init__.py"
    }
    standard = Path(sysconfig.get_path("stdlib")).iterdir()
    return [*_compiler_folders(), *libraries, *(path for path in standard if not path.name.endswith("-packages"))]


def _compiler_folders() -> list[Path]:
    return [folder for part in ("", ".passes", ".backends") for folder in _locations(f"qcompiler{part}")]


def _compiler() -> str:
    """Its source counts too, since a checkout changes under one version."""
    return _digest([VERSION, [_sources(folder) for folder in _compiler_folders()]])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _contents(path: Path) -> list[tuple[str, str]]:
    """In a folder, names count since they order the samples, and files that cannot be samples do not."""
    files = [file for file in sample_files(path) if file == path or file.suffix.lower() in SUFFIXES]
    return [(file.relative_to(path).as_posix() + file.suffix, file_digest(file)) for file in files]


def _plugin(entry: importlib.metadata.EntryPoint) -> str:
    """Every file that was installed with it, and its packages as they are now, which is all an editable install has."""
    packages, installed = {entry.module.partition(".")[0]}, {}
    if entry.dist:
        packages.update((entry.dist.read_text("top_level.txt") or "").split())
        # The rest of a RECORD says where it was installed, which differs from one machine to the next.
        files = (
            (file for file in entry.dist.files or () if not _is_installers(file))
            if entry.dist.read_text("RECORD")
            else ()
        )
        installed = {str(file): file_digest(path) for file in files if (path := Path(file.locate())).is_file()}
    return _digest([entry.value, installed, [_sources(path) for name in sorted(packages) for path in _locations(name)]])


def _is_installers(file: importlib.metadata.PackagePath) -> bool:
    script = file.parts[0] == ".." and file.parent.name in ("bin", "Scripts")
    return script or file.suffix in (".pyc", ".pth") or bool(re.search(r"\.dist-info$|^__editable__", file.parts[0]))


def _locations(name: str) -> list[Path]:
    """A package's folder, each one of a namespace package, or a lone module's file."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        return []
    if spec.origin is None:
        return [path for path in map(Path, spec.submodule_search_locations or ()) if path.is_dir()]
    return [Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)]


def _sources(package: Path) -> list[tuple[str, str]]:
    files = (file for file in sample_files(package) if "__pycache__" not in file.parts)
    return [(file.relative_to(package).as_posix(), file_digest(file)) for file in files]


def _versions(distribution: str) -> dict[str, str]:
    """Its own, and those of the installed libraries that it names."""
    required = list(map(Requirement, importlib.metadata.requires(distribution) or ()))
    if distribution == "qcompiler":
        required = [
            r for r in required if not r.marker or any(r.marker.evaluate({"extra": e}) for e in _RELEVANT_EXTRAS)
        ]
    versions = {}
    for name in (distribution, *(requirement.name for requirement in required)):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
