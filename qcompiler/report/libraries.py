"""The versions of the libraries that can change a compile's file or its scores."""

import importlib.metadata
from contextlib import suppress

from packaging.requirements import Requirement

from qcompiler.options.table import Options
from qcompiler.support.entry_points import entry_points
from qcompiler.target.registry import is_built_in, plugin_entry_points
from qcompiler.tasks.registry import BUILT_IN
from qcompiler.tasks.registry import GROUP as TASK_GROUP

# Whatever qcompiler requires counts for every compile, unless it is named here.
_IDLE_EXTRAS = {"dask", "dev"}
_IDLE = {"packaging", "platformdirs", "rich", "threadpoolctl"}
_FOR_PYTORCH = {"onnxscript", "torch"}
_FOR_TFLITE = {"ai-edge-litert", "ethos-u-vela", "flatbuffers", "litert-lm-builder", "tflite", "tflite-micro"}


def own_libraries(pytorch: bool = False, tflite: bool = False) -> dict[str, str]:
    """qcompiler's version, and those of the installed libraries that it uses."""
    extras = {"", *importlib.metadata.metadata("qcompiler").get_all("Provides-Extra", [])} - _IDLE_EXTRAS
    required = map(Requirement, importlib.metadata.requires("qcompiler") or ())
    names = {r.name for r in required if not r.marker or any(r.marker.evaluate({"extra": e}) for e in extras)}
    idle = _IDLE | (set() if pytorch else _FOR_PYTORCH) | (set() if tflite else _FOR_TFLITE)
    return _installed(["qcompiler", *sorted(names - idle)])


def may_use_tflite(options: Options) -> bool:
    return options.target.startswith("tflite") or not is_built_in(options.target)


def libraries(options: Options, pytorch: bool) -> dict[str, str]:
    """For one compile, with those of its plugins."""
    versions = own_libraries(pytorch or bool(options.tune), may_use_tflite(options))
    for package in (entry.dist for entry in plugins_of(options) if entry.dist and entry.dist.name):
        versions |= _installed([package.name, *(Requirement(line).name for line in package.requires or ())])
    return versions


def plugins_of(options: Options) -> list[importlib.metadata.EntryPoint]:
    """The installed code, other than ours, that a compile runs."""
    task = options.task
    tasks = entry_points(TASK_GROUP, name=task) if isinstance(task, str) and task not in BUILT_IN else ()
    return [*plugin_entry_points(options), *tasks]


def _installed(names: list[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
