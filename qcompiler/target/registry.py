"""Finding targets and passes by name. Built-in backends arrive through the same entry points as anyone's."""

from __future__ import annotations

from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, TypeVar

from qcompiler.options.table import Options
from qcompiler.support.entry_points import entry_points
from qcompiler.support.errors import PluginError, UsageError, first_line, nearest

if TYPE_CHECKING:
    from qcompiler.target.target import Pass, Target

T = TypeVar("T")
GROUP, PASS_GROUP = "qcompiler.backends", "qcompiler.passes"
_BUILT_IN = "qcompiler.backends."


def target_names() -> list[str]:
    return sorted(entry_points(GROUP).names)


def pass_names() -> list[str]:
    return sorted(entry_points(PASS_GROUP).names)


def load_target(name: str) -> Target:
    """An installed target. Only its own plugin is imported, so that a broken one affects no other."""
    from qcompiler.target.flaws import check_target  # these import onnx, which --help should not wait for
    from qcompiler.target.target import Target

    entry = entry_point(name)
    target = _load(entry, Target)
    check_target(target, f"the plugin for '{name}' ({entry.value})")
    return target


def load_pass(name: str) -> Pass:
    from qcompiler.target.target import Pass

    return _load(_pass_entry_point(name), Pass)


def is_built_in(name: str) -> bool:
    return any(entry.value.startswith(_BUILT_IN) for entry in entry_points(GROUP, name=name))


def is_plugin(options: Options) -> bool:
    """Whether the target is anyone's but ours."""
    return options.given_target is not None or not is_built_in(options.target)


def plugin_entry_points(options: Options) -> list[EntryPoint]:
    """Those of the installed code, other than ours, that a compile runs."""
    is_installed = options.given_target is None and options.target in target_names()
    target = [entry_point(options.target)] if is_installed and not is_built_in(options.target) else []
    given = {step.name for step in options.given_passes}
    return [*target, *(_pass_entry_point(name) for name in options.add_pass if name not in given)]


def entry_point(name: str) -> EntryPoint:
    found = entry_points(GROUP, name=name)
    if not found:
        raise UsageError(f"unknown target '{name}'. {nearest(name, target_names())}")
    # Where two packages claim a name, a built-in target keeps it.
    return min(found, key=lambda entry: (not entry.value.startswith(_BUILT_IN), entry.value))


def _pass_entry_point(name: str) -> EntryPoint:
    found = entry_points(PASS_GROUP, name=name)
    if not found:
        raise UsageError(f"--add-pass: no installed plugin has a pass '{name}'. {nearest(name, pass_names())}")
    return min(found, key=lambda entry: entry.value)


def _load(entry: EntryPoint, kind: type[T]) -> T:
    plugin = f"the plugin for '{entry.name}' ({entry.value})"
    try:
        loaded = entry.load()
    except (Exception, SystemExit) as error:
        raise PluginError(f"{plugin} failed to load: {type(error).__name__}: {first_line(error)}") from error
    if not isinstance(loaded, kind):
        raise PluginError(f"{plugin} is not a qcompiler.backend.{kind.__name__}")
    return loaded
