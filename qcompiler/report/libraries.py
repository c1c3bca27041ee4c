"""The versions of the libraries that can change a compile's file or its scores."""

import importlib.metadata
from contextlib import suppress

from packaging.requirements import Requirement

from qcompiler.options.table import Options
from qcompiler.target.registry import entry_point, is_built_in, target_names

# Whatever qcompiler requires counts for every compile, unless it is named here.
_IDLE_EXTRAS = {"dask", "dev"}
_IDLE = {"packaging", "rich"}
_FOR_PYTORCH = {"onnxscript", "torch"}
_FOR_TFLITE = {"ai-edge-litert", "ethos-u-vela", "flatbuffers", "tflite", "tflite-micro"}


def own_libraries(pytorch: bool = False, tflite: bool = False) -> dict[str, str]:
    """qcompiler's version, and those of the installed libraries that it uses."""
    extras = {"", *importlib.metadata.metadata("qcompiler").get_all("Provides-Extra", [])} - _IDLE_EXTRAS
    required = map(Requirement, importlib.metadata.requires("qcompiler") or ())
    names = {r.name for r in required if not r.marker or any(r.marker.evaluate({"extra": e}) for e in extras)}
    idle = _IDLE | (set() if pytorch else _FOR_PYTORCH) | (set() if tflite else _FOR_TFLITE)
    return _installed(["qcompiler", *sorted(names - idle)])


def libraries(options: Options, pytorch: bool) -> dict[str, str]:
    """For one compile. A plugin may build on any of ours, and has libraries of its own."""
    plugins = plugins_of(options)
    ours_alone = is_built_in(options.target) and not plugins
    versions = own_libraries(pytorch, tflite=options.target.startswith("tflite") or not ours_alone)
    for package in (entry.dist for entry in plugins if entry.dist and entry.dist.name):
        versions |= _installed([package.name, *(Requirement(line).name for line in package.requires or ())])
    return versions


def plugins_of(options: Options) -> list[importlib.metadata.EntryPoint]:
    """The installed code, other than ours, that a compile runs."""
    is_plugin = options.target in target_names() and not is_built_in(options.target)
    return [entry_point(options.target)] if is_plugin else []


def _installed(names: list[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
