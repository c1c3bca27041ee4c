"""-O3: techniques that help some models and harm others are each tried, and kept if held-out samples improve."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from qcompiler.driver.pass_manager import Run, trial, with_runs
from qcompiler.driver.searches import trials
from qcompiler.driver.searches.losses import Losses, losses_of
from qcompiler.ir import Graph
from qcompiler.passes.condition.compensate_rounding import compensate_thoroughly
from qcompiler.passes.condition.equalize import equalize, equalize_channels
from qcompiler.quantization.mixed_precision import spend
from qcompiler.target.target import Context, Pass, Stage

_MOST_HELD_OUT = 16


@dataclass(frozen=True)
class _Score:
    metric: float  # the user's own, if there is one
    losses: Losses

    @property
    def decibels(self) -> float:
        return self.losses.decibels

    def beats(self, other: "_Score", surely: bool = False) -> bool:
        if self.metric != other.metric:
            return self.metric > other.metric
        return (self.losses.surely_gains_on if surely else self.losses.gains_on)(other.losses)


@dataclass(frozen=True)
class _Variant:
    summary: str
    runs: Mapping[str, Run | None]  # by the name of each pass that it changes
    only_if_used: bool = False  # pointless where the usual passes changed nothing


WITHOUT_A_BUDGET = {equalize_channels.name: partial(equalize, budget=math.inf)}
_WIDER = _Variant("wider equalization", WITHOUT_A_BUDGET, True)
# Early passes first, while what follows them is still quick to run again.
_VARIANTS = (
    _WIDER,
    _Variant("rounding weighted by sensitivity", {"compensate-rounding": compensate_thoroughly}),
    _Variant("min/max ranges", {"mse-ranges": None}, True),
    _Variant("more float where it pays", {"guard": partial(spend, slowdown=0.16)}),
)


def search_variants(graph: Graph, passes: list[Pass], context: Context) -> tuple[list[Pass], Context]:
    """The passes to run on a calibrated graph in place of these, and the context to run them in."""
    if len(context.data.fit) < 8 or not trials.can_measure(graph, context):
        context.notes.append("-O3 searches only with 12 or more real samples: this is -O2")
        return passes, context
    held_out, fit = context.data.fit.split(min(len(context.data.fit) // 4, _MOST_HELD_OUT))
    # Other samples would give other roundings, so the file that is judged is the one to make.
    held_back = replace(context, data=replace(context.data, fit=fit))

    def score(finished: Graph) -> _Score:
        metric = trials.metric_of(finished, context) if context.options.metric else 0.0
        return _Score(metric, losses_of(finished, context, held_out))

    usual = score(trial(graph, passes, context))
    context.progress.log(f"search: -O2 reaches {usual.decibels:.1f} dB on {len(held_out)} samples")
    chosen, best = _climb(_Runner(graph, held_back), passes, score)
    if not best.beats(usual, surely=True):
        context.notes.append(
            f"the search kept nothing beyond -O2, which reaches {usual.decibels:.1f} dB on its samples"
        )
        return passes, context
    if _WIDER in chosen:  # the rescue would give -O2 this one, fitted to all the samples
        wider = score(trial(graph, _with(passes, [_WIDER]), context))
        if not best.beats(wider, surely=True):
            chosen, best, held_back = [_WIDER], wider, context
    kept = ", ".join(variant.summary for variant in chosen) or "a fit to fewer samples"
    context.notes.append(
        f"the search kept {kept}: -O2's {usual.decibels:.1f} dB became {best.decibels:.1f} dB on its samples"
    )
    return _with(passes, chosen), held_back


def _climb(runner: "_Runner", passes: list[Pass], score: Callable[[Graph], _Score]) -> tuple[list[_Variant], _Score]:
    """Add each variant in turn, and keep it if it gains."""
    chosen, best = list[_Variant](), score(runner.finish(passes))
    for variant in _VARIANTS:
        if variant.runs.keys().isdisjoint(runner.effective if variant.only_if_used else (s.name for s in passes)):
            continue
        result = score(runner.finish(_with(passes, [*chosen, variant])))
        outcome = "kept" if result.beats(best) else "dropped"
        runner.context.progress.log(f"search: {variant.summary}: {result.decibels:.1f} dB, {outcome}")
        if result.beats(best):
            best, chosen = result, [*chosen, variant]
    return chosen, best


def _with(passes: list[Pass], chosen: list[_Variant]) -> list[Pass]:
    return with_runs(passes, {name: run for variant in chosen for name, run in variant.runs.items()})


class _Runner:
    """Runs lists of passes on copies of one graph, starting each from the longest beginning that it has run before."""

    def __init__(self, graph: Graph, context: Context) -> None:
        self.context = context
        self.states: dict[tuple[Pass, ...], Graph] = {(): graph}
        self.effective: set[str] = set()  # the passes that changed a range or a constant, or would with more time

    def finish(self, passes: list[Pass]) -> Graph:
        early = [step for step in passes if step.stage <= Stage.GUARD]
        for count, step in enumerate(early):
            if (*early[:count], step) not in self.states:
                before = self.states[tuple(early[:count])]
                after = self.states[(*early[:count], step)] = trial(before, [step], self.context)
                if _fingerprint(before) != _fingerprint(after) or _forgone(after) > _forgone(before):
                    self.effective.add(step.name)
        return trial(self.states[tuple(early)], passes[len(early) :], self.context)


def _fingerprint(graph: Graph) -> list[object]:
    """Annotations and arrays are never edited in place, so what a pass changed has another identity."""
    return [(tensor.observed, id(tensor.value)) for tensor in graph.values()]


def _forgone(graph: Graph) -> float:
    return sum(node.forgone for node in graph.nodes)
