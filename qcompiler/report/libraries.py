"""The versions of the libraries that can change a compile's file or its scores."""

import importlib.metadata
from contextlib import suppress

from packaging.requirements import Requirement

from qcompiler.support.errors import UsageError
from qcompiler.target.registry import entry_point, is_built_in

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


def libraries(target: str, pytorch: bool) -> dict[str, str]:
    """For a compile to this target. A plugin may build on any of ours, and has libraries of its own."""
    if is_built_in(target):
        return own_libraries(pytorch, tflite=target.startswith("tflite"))
    versions = own_libraries(pytorch, tflite=True)
    with suppress(UsageError):  # a target that was passed as a value belongs to no distribution
        if plugin := entry_point(target).dist:
            names = [Requirement(line).name for line in plugin.requires or ()]
            versions |= _installed([plugin.name, *names] if plugin.name else [])
    return versions


def _installed(names: list[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
