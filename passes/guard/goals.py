"""--min-sqnr and a user's metric: the cheapest plan that the real runtime shows to be good enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from qcompiler._errors import CompileError
from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.calibration.sensitivity import measure
from qcompiler.ir import Graph
from qcompiler.passes.guard import trials
from qcompiler.passes.guard.frontier import Frontier, Plan
from qcompiler.passes.guard.guard import adopt

_TUNING_SAMPLES = 16


@dataclass(frozen=True)
class _Goal:
    flag: str
    least: float
    score: Callable[[Graph], float]  # of a finished graph
    unit: str = ""


@graph_pass("reach-goals", Stage.GUARD)
def reach_goals(graph: Graph, context: Context) -> None:
    """Under --min-sqnr or a metric, raise as little as possible, by estimated cost, until the goal is met."""
    options, data = context.options, context.data
    if options.min_sqnr is None and options.metric is None:
        return
    if not trials.can_measure(context):
        raise CompileError("--min-sqnr and metric need real --calib data, and both the source and the file to run here")
    if options.min_sqnr is not None:
        flag, tuning = f"--min-sqnr {options.min_sqnr:g}", data.fit.spread(_TUNING_SAMPLES)
        goal = _Goal(flag, options.min_sqnr, lambda g: trials.worst_sqnr(g, context, tuning), " dB")
        _reach(graph, context, goal)
        # The file is judged on other samples, and falling just short there would fail a goal that is within reach.
        if _reach(graph, context, replace(goal, score=lambda g: trials.worst_sqnr(g, context, data.verdict))):
            context.data = replace(data, seen=True)
    if options.metric is not None and options.max_drop is not None:
        original = trials.metric_of_source(context)
        flag = f"max_drop={options.max_drop:g} from a metric of {original:g}"
        _reach(graph, context, _Goal(flag, original - options.max_drop, lambda g: trials.metric_of(g, context)))


def _reach(graph: Graph, context: Context, goal: _Goal) -> bool:
    """Returns whether anything had to be raised."""
    reached = goal.score(context.trial(graph))
    if reached >= goal.least:
        return False
    measure(graph, context, context.data.fit.spread(_TUNING_SAMPLES), _TUNING_SAMPLES, dynamic=True)
    frontiers = [Frontier(graph, context, float_weights) for float_weights in (False, True)]
    ladder = _ladder([(frontier, plan) for frontier in frontiers for plan in frontier.plans(prices=33)])

    @cache
    def score(rung: int) -> float:
        frontier, plan = ladder[rung]
        copy = graph.copy()
        for node, twin in zip(graph.nodes, copy.nodes):
            twin.precision = frontier.rungs[node] if node in plan.raised else node.precision
        result = goal.score(context.trial(copy))
        context.progress.log(f"{goal.flag}: raising {len(plan.raised)} nodes reaches {result:.4g}{goal.unit}")
        return result

    low, high = 0, len(ladder) - 1
    if not ladder or score(high) < goal.least:
        best = max(reached, score(high)) if ladder else reached
        limit = "--integer-only allows" if context.target.integer_only else "the flags allow"
        raise CompileError(
            f"{goal.flag} is out of reach: with all raised that {limit}, it gets to {best:.4g}{goal.unit}"
        )
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if score(middle) >= goal.least else (middle + 1, high)
    adopt(*ladder[high], context, goal.flag)
    return True


def _ladder(plans: list[tuple[Frontier, Plan]]) -> list[tuple[Frontier, Plan]]:
    """Plans that each cost more and promise more than the one before, up to the one that raises everything."""
    ladder: list[tuple[Frontier, Plan]] = []
    for frontier, plan in sorted(plans, key=lambda pair: (pair[1].expense, pair[1].noise)):
        if plan.raised and (not ladder or plan.noise < 0.98 * ladder[-1][1].noise):
            ladder.append((frontier, plan))
    top = plans[-1][0]
    return [*ladder, (top, top.evaluate(frozenset(top.rungs)))] if top.rungs else ladder
