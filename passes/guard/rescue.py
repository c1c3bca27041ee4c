"""Rescuing a file that its verdict shows to be poor. The guard goes by a first-order estimate, which can be blind."""

from qcompiler._pass_manager import Context
from qcompiler.calibration.noise import is_measured
from qcompiler.calibration.samples import Samples
from qcompiler.ir import Graph
from qcompiler.passes.guard import trials
from qcompiler.passes.guard.frontier import Frontier, Plan
from qcompiler.passes.guard.guard import raise_nodes
from qcompiler.passes.guard.ladder import TUNING_SAMPLES, Ladder, Score
from qcompiler.verify.scoring import GOOD_DB, LOW_DB, RUINED_DB

_MARGIN_DB = 3.0  # between the samples that a plan is chosen on and others; and what is not worth the dearest plan
_MODEST_EXPENSE = 0.25  # a file that is only noisy is rescued if this makes it good; a ruined one at any price


def rescue(graph: Graph, context: Context, decibels: float) -> tuple[str, Plan] | None:
    """Raise as little of a float graph as makes its file good, by measurement. The pending passes finish it.

    `decibels` is the file's present score. Returns what was raised, in words and as a plan.
    """
    data, ruined = context.data, decibels < RUINED_DB
    if not ruined and not (decibels < LOW_DB and data.real_verdict and _promises_good(graph, context)):
        return None
    ladder = Ladder(graph, context)
    within = [rung for rung, (_, plan) in enumerate(ladder.rungs) if ruined or plan.expense <= _MODEST_EXPENSE]
    if not within:
        return None
    top, tuned, held_out = within[-1], *(_on(each, context) for each in (data.fit.spread(TUNING_SAMPLES), data.verdict))
    best = ladder.score(top, held_out)
    if best < (RUINED_DB if ruined else LOW_DB + _MARGIN_DB):
        return None
    # The held-out samples steer only where the others do not show the fault, or all of it.
    shown = tuned(context.trial(graph)) < LOW_DB
    rung = ladder.lowest(tuned, _aim(ladder.score(top, tuned), GOOD_DB + _MARGIN_DB), 0, top) if shown else 0
    if not shown or ladder.score(rung, held_out) < _aim(best, GOOD_DB - _MARGIN_DB):
        rung = ladder.lowest(held_out, _aim(best, GOOD_DB), rung, top)
        data.mark_seen(data.verdict)
    frontier, plan = ladder.rungs[rung]
    return raise_nodes(frontier, plan, "the rescue"), plan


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
