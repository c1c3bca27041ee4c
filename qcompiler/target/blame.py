"""Making what goes wrong in a plugin's code the plugin's error, and not the compiler's."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import partial, wraps
from inspect import isroutine
from typing import Any, TypeVar, cast

from qcompiler.options.plugin_options import Option
from qcompiler.options.table import Options
from qcompiler.runtime.artifact import Artifact
from qcompiler.runtime.placement import Placement
from qcompiler.runtime.process import RuntimeFailure
from qcompiler.support.errors import CompileError, InternalError, PluginError, Unsupported, first_line, listing
from qcompiler.support.files import NO_ROOM
from qcompiler.target.registry import is_plugin
from qcompiler.target.target import Pass, Target

T = TypeVar("T")
_RETURNS: dict[str, type] = {"emit": Artifact, "configure": Target, "place": Placement}
_ADVICE = "This is a fault in the plugin: please report it to its authors, with the output of -v."


def guarded(value: T, plugin: str, role: str = "") -> T:
    """A target or a pass in which each function from outside qcompiler raises PluginError, if it raises at all."""
    result: Any = value
    if isinstance(value, Option | type):  # an option's reader raises to refuse a value
        return cast(T, value)
    if callable(value):
        result = _guard(value, plugin, role) if _is_foreign(value) else value
    elif is_dataclass(value) and not isinstance(value, type):
        owner = f"the pass {value.name}" if isinstance(value, Pass) else role
        parts = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        new = {name: guarded(part, plugin, _role(owner, name)) for name, part in parts.items()}
        result = replace(value, **new) if any(new[name] is not parts[name] for name in parts) else value
    elif isinstance(value, Mapping):
        new = {key: guarded(item, plugin, f"{role}[{key!r}]") for key, item in value.items()}
        result = new if any(new[key] is not value[key] for key in value) else value
    elif type(value) in (list, tuple) and isinstance(value, list | tuple):
        items = [guarded(item, plugin, role) for item in value]
        result = type(value)(items) if any(new is not old for new, old in zip(items, value)) else value
    return cast(T, result)


def _role(owner: str, field: str) -> str:
    return owner if field == "run" else f"{field} of {owner}" if owner else field


def _is_foreign(function: Callable[..., Any]) -> bool:
    """One of ours that a plugin has bound arguments to counts as ours."""
    if isinstance(function, partial):
        return _is_foreign(function.func)
    module = getattr(function if isroutine(function) else type(function), "__module__", None) or ""
    return module.partition(".")[0] != "qcompiler" and not hasattr(function, "_guarded")


def _guard(function: Callable[..., Any], plugin: str, role: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = function(*arguments, **keywords)
        except Unsupported as error:
            if role in _RETURNS:  # anywhere else the caller expects it
                raise CompileError(f"{plugin} cannot take this model: {error}") from error
            raise
        except (Exception, SystemExit) as error:
            if _is_no_fault(error):
                raise
            raise PluginError(f"{plugin} failed in {role}: {_cause(error)}\n{_ADVICE}") from error
        if role not in _RETURNS:
            return result
        if not isinstance(result, _RETURNS[role]):
            kinds = f"{type(result).__name__}, not {_RETURNS[role].__name__}"
            raise PluginError(f"{plugin} failed in {role}: it returned {kinds}\n{_ADVICE}")
        if isinstance(result, Artifact) and any(isinstance(chunk, str | int) for chunk in result.chunks):
            raise PluginError(f"{plugin} failed in {role}: an Artifact takes a list of bytes or arrays\n{_ADVICE}")
        return guarded(result, plugin)

    vars(call)["_guarded"] = True
    return call


def _is_no_fault(error: BaseException) -> bool:
    """A refusal that was written for the user, or a machine that has no room."""
    refusal = isinstance(error, CompileError) and not isinstance(error, InternalError)
    return refusal or isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in NO_ROOM)


def _cause(error: BaseException) -> str:
    """With the last line that ran in the module that was called."""
    if isinstance(error, InternalError):
        return error.cause
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
    places = [f" ({f.f_code.co_filename}:{line})" for (f, line), each in zip(frames, packages) if each == packages[0]]
    return f"{type(error).__name__}: {first_line(error)}{''.join(places[-1:])}"


@contextmanager
def doubting_plugins(options: Options) -> Iterator[None]:
    """Around a compile. A plugin can break the graph or the file without raising, and the error then comes later."""
    suspects = [f"the plugin for '{options.target}'"] if is_plugin(options) else []
    suspects += [f"the added pass {name}" for name in options.add_pass if name not in options.disable_pass]
    try:
        yield
    except RuntimeFailure as error:
        if not is_plugin(options):
            raise
        raise PluginError(f"{suspects[0]} failed in its runner: {error}\n{_ADVICE}") from error
    except InternalError as error:
        if not suspects:
            raise
        raise PluginError(
            f"{error.cause}\nThe cause may lie in {listing(suspects)}. --verify-each names a pass that breaks the "
            "graph, and the conformance kit a row or a kernel that is wrong."
        ) from error
