"""Digests of the code that a compile runs."""

import hashlib
import importlib.util
import json
import platform
from pathlib import Path
from typing import Any

from qcompiler.data.listing import sample_files
from qcompiler.report.libraries import own_libraries
from qcompiler.support.digests import file_digest
from qcompiler.support.version import VERSION


def toolchain() -> str:
    """What an analysis depends on, once the graph and the samples are given."""
    return json_digest([compiler_digest(), own_libraries(), platform.system(), platform.machine()])


def compiler_folders() -> list[Path]:
    return [folder for part in ("", ".passes", ".backends") for folder in locations(f"qcompiler{part}")]


def compiler_digest() -> str:
    """Its source counts too, since a checkout changes under one version."""
    return json_digest([VERSION, [source_digests(folder) for folder in compiler_folders()]])


def json_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def locations(name: str) -> list[Path]:
    """A package's folder, each one of a namespace package, or a lone module's file."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        return []
    if spec.origin is None:
        return [path for path in map(Path, spec.submodule_search_locations or ()) if path.is_dir()]
    return [Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)]


def source_digests(package: Path) -> list[tuple[str, str]]:
    files = (file for file in sample_files(package) if "__pycache__" not in file.parts)
    return [(file.relative_to(package).as_posix(), file_digest(file)) for file in files]
