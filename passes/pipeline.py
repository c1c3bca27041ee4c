"""The standard passes: all in the stages' folders that have an `order`. A level leaves out the higher ones."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache

from qcompiler.target.target import Pass, Stage


def standard_passes(extra: Iterable[Pass] = (), quantize: bool = True) -> tuple[Pass, ...]:
    """The passes for a target. Each of `extra` runs at the end of its stage."""
    wanted = [
        step for step in _standard() if quantize or step.in_float or not Stage.PLAN <= step.stage <= Stage.WEIGHTS
    ]
    return tuple(sorted([*wanted, *extra], key=lambda step: step.stage))


@cache
def _standard() -> list[Pass]:
    found: dict[tuple[int, str], Pass] = {}
    for stage in set(Stage) - {Stage.EXPORT}:  # which is each format's own
        folder = importlib.import_module(f"qcompiler.passes.{stage.name.lower()}")
        for file in pkgutil.iter_modules(folder.__path__, f"{folder.__name__}."):
            members = vars(importlib.import_module(file.name)).values()
            found |= {(each.order, each.name): each for each in members if isinstance(each, Pass) and each.order}
    return [found[key] for key in sorted(found)]
