"""Finding targets. Built-in backends arrive through the same entry points as anyone's."""

from __future__ import annotations

from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from qcompiler.support.errors import CompileError, UsageError, first_line, nearest

if TYPE_CHECKING:
    from qcompiler.target.target import Target

GROUP = "qcompiler.backends"
_BUILT_IN = "qcompiler.backends."


def target_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_target(name: str) -> Target:
    """Import only this target's plugin, so that a broken one affects no other."""
    return _load(entry_point(name))


def is_built_in(name: str) -> bool:
    return any(entry.value.startswith(_BUILT_IN) for entry in entry_points(group=GROUP, name=name))


def entry_point(name: str) -> EntryPoint:
    found = entry_points(group=GROUP, name=name)
    if not found:
        raise UsageError(f"unknown target '{name}'. {nearest(name, target_names())}")
    # Where two packages claim a name, a built-in target keeps it.
    return min(found, key=lambda entry: (not entry.value.startswith(_BUILT_IN), entry.value))


def _load(entry: EntryPoint) -> Target:
    from qcompiler.target.target import Target  # it imports onnx, which --help should not wait for

    try:
        target = entry.load()
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise CompileError(f"the plugin for '{entry.name}' ({entry.value}) failed to load: {cause}") from error
    if not isinstance(target, Target):
        raise CompileError(f"the plugin for '{entry.name}' ({entry.value}) is not a qcompiler.backend.Target")
    return target
