"""Which passes and searches run, by -O, --passes, --add-pass and --disable-pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from qcompiler.driver.pass_manager import split_after
from qcompiler.options.plugin_options import Option
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError, nearest
from qcompiler.target.blame import guarded
from qcompiler.target.registry import load_pass
from qcompiler.target.target import NeededBy, Pass, Stage, Target, needed_by_flags


@dataclass(frozen=True)
class Search:
    """A step of the driver that runs passes more than once. Flags name it as they do a pass."""

    name: str
    summary: str
    level: int
    needed_by: NeededBy | None = None


VARIANTS = Search("search", "Try variants of the accuracy passes, and keep those that gain on held-out samples.", 3)
GOALS = Search(
    "reach-goals",
    "Under --min-sqnr or --max-drop, raise as little as possible, by estimated cost, until the goal is met.",
    0,
    needed_by_flags("min_sqnr", "metric", "max_drop"),
)
TUNING = Search(
    "tune",
    "Under --tune, fit roundings, scales and biases to the float model by gradient descent.",
    0,
    needed_by_flags("tune"),
)


def added_passes(options: Options) -> list[Pass]:
    """Each goes by the name that it was asked for by, and runs at every level."""
    given = {step.name: step for step in options.given_passes}
    return [
        guarded(replace(given.get(name) or load_pass(name), name=name, level=0), f"the plugin for '{name}'")
        for name in dict.fromkeys(options.add_pass)
    ]


def with_passes(target: Target, added: Sequence[Pass]) -> Target:
    """Each runs at the end of its stage."""
    for step in added:
        if step.name in (own.name for own in steps_of(target)):
            raise UsageError(f"--add-pass {step.name}: {target.name} already has a pass of that name")
        position = max((index + 1 for index, own in enumerate(target.passes) if own.stage <= step.stage), default=0)
        target = replace(target, passes=(*target.passes[:position], step, *target.passes[position:]))
    return target


def declared_options(target: Target, added: Sequence[Pass] = ()) -> list[Option[Any]]:
    """Those of the target, of its passes and of the added ones."""
    of_passes = (option for step in (*target.passes, *added) for option in step.plugin_options)
    return [*target.plugin_options, *of_passes]


def steps_of(target: Target) -> list[Pass | Search]:
    """In the order in which they run."""
    if not target.quantizes:
        return list(target.passes)
    early, later = split_after(Stage.CALIBRATE, target.passes)
    planning, finishing = split_after(Stage.GUARD, later)
    return [*early, VARIANTS, *planning, GOALS, *finishing, TUNING]


def is_chosen(step: Pass | Search, options: Options) -> bool:
    asked = step.name in options.passes if options.passes else step.level <= options.opt_level
    return (step.level == 0 or asked) and step.name not in options.disable_pass


def choose_passes(target: Target, options: Options) -> list[Pass]:
    """The target's passes for these options, in the target's order."""
    by_name = {step.name: step for step in steps_of(target)}
    for name in (*options.passes, *options.disable_pass):
        if name not in by_name:
            raise UsageError(f"{target.name} has no pass '{name}'. {nearest(name, by_name)} See `qcompile passes`.")
    for step in (by_name[name] for name in options.disable_pass):
        if step.name in options.passes:
            raise UsageError(f"--passes asks for {step.name}, and --disable-pass forbids it")
        if dependant := step.needed_by and step.needed_by(options):
            raise UsageError(f"--disable-pass {step.name}: {dependant} needs that pass")
    return [step for step in target.passes if is_chosen(step, options)]
