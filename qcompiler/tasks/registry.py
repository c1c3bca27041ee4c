"""Finding a task: a built-in one, an installed plugin's, or a class in the user's own code."""

import importlib
import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.support.entry_points import entry_points
from qcompiler.support.errors import CompileError, UsageError, first_line, nearest
from qcompiler.tasks.classify import Classify, NextToken
from qcompiler.tasks.detection.detect import Detect
from qcompiler.tasks.embed import Embed
from qcompiler.tasks.segment import Segment
from qcompiler.tasks.speech import Speech
from qcompiler.tasks.task import Task, Unsuitable

GROUP = "qcompiler.tasks"
# In the order in which they are tried on a model: the more particular first.
BUILT_IN: dict[str, type[Task]] = {task.name: task for task in (Detect, NextToken, Segment, Speech, Classify, Embed)}


def task_file(choice: Any) -> Path | None:
    """The Python file that --task names, if it names one."""
    if not isinstance(choice, Path):
        return None
    return choice if choice.suffix == ".py" else Path(str(choice).rpartition(":")[0])


def load_task(choice: Any) -> type[Task]:
    if isinstance(choice, str) and choice in BUILT_IN:
        return BUILT_IN[choice]
    try:
        found = choice if isinstance(choice, type) else _import(choice)
    except CompileError:
        raise
    except Exception as error:
        raise UsageError(f"--task: cannot load {choice}: {type(error).__name__}: {first_line(error)}") from error
    if not _is_task(found):
        raise UsageError(f"--task: {choice} must be a subclass of qcompiler.tasks.Task that defines `compare`")
    return found


def _import(choice: str | Path) -> Any:
    if file := task_file(choice):
        names = runpy.run_path(str(file), run_name=file.stem)
        if file != choice:
            return names[str(choice).rpartition(":")[2]]
        own = [each for each in names.values() if _is_task(each) and each.__module__ == file.stem]
        if len(own) != 1:
            raise UsageError(f"--task: {file} defines {len(own)} tasks: name one, as {file}:Class")
        return own[0]
    module, colon, name = str(choice).partition(":")
    if colon:
        return getattr(importlib.import_module(module), name)
    installed = entry_points(GROUP)
    if module not in installed.names:
        known = [*BUILT_IN, "none", *installed.names]
        raise UsageError(f"--task: there is no task '{choice}'. {nearest(module, known)}")
    return installed[module].load()


def _is_task(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Task) and value.compare is not Task.compare


@contextmanager
def blamed_on(task: type[Task]) -> Iterator[None]:
    """What a plugin raises is no bug of the compiler's. A built-in task may be tried on arrays of any shape."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (CompileError, Unsuitable, OSError, MemoryError):
        raise
    except Exception as error:
        if task not in BUILT_IN.values():
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise UsageError(f"the task {task.__qualname__} failed: {cause}") from error
        if isinstance(error, ValueError | IndexError):
            raise Unsuitable("their shapes are not ones that it reads") from error
        raise
