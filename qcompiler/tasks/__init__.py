"""The API for a task of your own, which docs/tasks.md describes."""

from qcompiler.tasks.task import Model, Task, Unsuitable

__all__ = ["Model", "Task", "Unsuitable"]
