"""Rescuing a file that validation shows to be poor: the first-order estimate of mixed precision can be blind."""

from collections.abc import Sequence

from qcompiler.analysis.noise import is_measured
from qcompiler.data.samples import Samples
from qcompiler.driver.pass_manager import trial
from qcompiler.driver.searches import trials
from qcompiler.driver.searches.candidates import TUNING_SAMPLES, Candidates, Score
from qcompiler.ir import Graph
from qcompiler.quantization.frontier import Frontier
from qcompiler.quantization.mixed_precision import raise_nodes
from qcompiler.scoring.sqnr import GOOD_DB, LOW_DB, RUINED_DB
from qcompiler.target.target import Context, Pass

_MARGIN_DB = 3.0  # between the samples that a plan is chosen on and others; and what is not worth the dearest plan
_MODEST_EXPENSE = 0.25  # a file that is only noisy is rescued if this makes it good; a ruined one at any price


def rescue(graph: Graph, finishing: Sequence[Pass], context: Context, decibels: float) -> str | None:
    """Raise as little of a float graph as makes its file good, by measurement. The `finishing` passes quantize it.

    `decibels` is the file's present score. Returns what was raised, in words.
    """
    data, ruined = context.data, decibels < RUINED_DB
    if not ruined and not (decibels < LOW_DB and data.real_validation and _promises_good(graph, context)):
        return None
    candidates = Candidates(graph, finishing, context)
    within = [
        candidate for candidate, (_, plan) in enumerate(candidates.plans) if ruined or plan.expense <= _MODEST_EXPENSE
    ]
    if not within:
        return None
    top, tuned, held_out = (
        within[-1],
        *(_on(each, context) for each in (data.fit.spread(TUNING_SAMPLES), data.validation)),
    )
    best = candidates.score(top, held_out)
    if best < (RUINED_DB if ruined else LOW_DB + _MARGIN_DB):
        return None
    # The held-out samples steer only where the others do not show the fault, or all of it.
    shown = tuned(trial(graph, finishing, context)) < LOW_DB
    candidate = (
        candidates.lowest(tuned, _aim(candidates.score(top, tuned), GOOD_DB + _MARGIN_DB), 0, top) if shown else 0
    )
    if not shown or candidates.score(candidate, held_out) < _aim(best, GOOD_DB - _MARGIN_DB):
        candidate = candidates.lowest(held_out, _aim(best, GOOD_DB), candidate, top)
        data.mark_seen(data.validation)
    frontier, plan = candidates.plans[candidate]
    return raise_nodes(frontier, plan, "the rescue")


def _on(samples: Samples, context: Context) -> Score:
    return lambda finished: trials.worst_sqnr(finished, context, samples)


def _aim(best: float, wanted: float) -> float:
    return min(wanted, max(best - _MARGIN_DB, min(best, RUINED_DB)))


def _promises_good(graph: Graph, context: Context) -> bool:
    """By the estimate, which errs on the hopeful side. It spares the trials where noise is spread over a network."""
    if not is_measured(graph):
        return True
    plans = Frontier(graph, context, to_float=True).plans()
    return any(plan.expense <= _MODEST_EXPENSE and plan.decibels >= GOOD_DB - _MARGIN_DB for plan in plans)
