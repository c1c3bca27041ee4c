"""Raising the nodes where one scale destroys a signal, or where much is won for little."""

import math

import numpy as np

from qcompiler._errors import listing
from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.calibration.noise import is_measured
from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.passes.guard.frontier import Frontier, Plan, as_decibels
from qcompiler.passes.plan.capability import assign
from qcompiler.verify.scoring import RUINED_DB

_STATIC_SHARE = 0.9  # of a CNN's convolutions and matmuls
SLOWDOWN = 0.05  # the share of time that the guard and the passes before it may add unasked
_REPAIR_SLOWDOWN = 0.08  # the same, where an output is far from what it could be
_ENOUGH_DB = 60.0
_USABLE_DB = 32.0
_FAR_DB = 7.0  # from usable, or from the best that any plan can do
_RESCUED_DB = RUINED_DB + 2  # a rescue gets this far, or within 3 dB of the best plan
_LEAST_WORTH = 0.5  # in decibels, as all worths are: a plan that nets less is not taken
_WORTH_OF_ALL_TIME, _WORTH_OF_ALL_LAYERS = 15.0, 4.0
# A decibel is worth less the better an output already is, and nothing while it is all noise.
_WORTH = ([0, 22, 35, 60], [0, 22, 31, 33.5])


@graph_pass("guard", Stage.GUARD, level=2)
def guard(graph: Graph, context: Context) -> None:
    """Raise the precision of the regions where that wins much accuracy for little time."""
    if not is_measured(graph):
        return
    frontier = Frontier(graph, context)
    if frontier.start.noise > 0:
        adopt(frontier, unasked_plan(frontier), context, "the guard")


def spend(graph: Graph, context: Context, slowdown: float) -> None:
    """The guard with more to spend: the most accurate plan that leaves the file at most this much slower."""
    if is_measured(graph):
        frontier = Frontier(graph, context)
        affordable = affordable_plans(frontier, slowdown - graph.slowdown, prices=21)
        best = max(
            [unasked_plan(frontier), *affordable], key=lambda plan: min(plan.decibels, _ENOUGH_DB) - plan.expense
        )
        adopt(frontier, best, context, "the search")


def affordable_plans(frontier: Frontier, slowdown: float, prices: int = 11) -> list[Plan]:
    most = _spare_layers(frontier.graph)
    return [plan for plan in frontier.plans(prices) if plan.layers <= most and plan.slowdown <= max(slowdown, 0)]


def unasked_plan(frontier: Frontier) -> Plan:
    start = frontier.start
    layers = max(sum(ops.is_heavy(node) and node.precision.static for node in frontier.graph.nodes), 1)

    def worth(plan: Plan) -> float:
        gain = float(np.interp(plan.decibels, *_WORTH) - np.interp(start.decibels, *_WORTH))
        gain += 0.1 * (min(plan.decibels, 0) - min(start.decibels, 0))
        price = _WORTH_OF_ALL_TIME * plan.slowdown + _WORTH_OF_ALL_LAYERS * plan.layers / layers
        return gain - price - _LEAST_WORTH * bool(plan.raised)

    plans, spent = affordable_plans(frontier, math.inf), frontier.graph.slowdown
    best = max(plan.decibels for plan in plans)

    def least_for(decibels: float) -> float:
        return max(min((plan.slowdown for plan in plans if plan.decibels >= decibels), default=0), 0)

    allowance = min(least_for(max(min(best, _USABLE_DB) - _FAR_DB, 0)) + SLOWDOWN, _REPAIR_SLOWDOWN) - spent
    if start.decibels < RUINED_DB:  # worth whatever its rescue takes
        allowance = max(allowance, least_for(max(min(best - 3, _RESCUED_DB), 0)))
    return max((plan for plan in plans if plan.slowdown <= max(allowance, 0)), key=worth)


def _spare_layers(graph: Graph) -> int:
    """How many more convolutions and matmuls may leave static int8."""
    heavy = [node for node in graph.nodes if ops.is_heavy(node)]
    if 2 * sum(node.op in ops.CONVOLUTIONS for node in heavy) <= len(heavy):
        return len(heavy)
    return max(sum(node.precision.static for node in heavy) - math.ceil(_STATIC_SHARE * len(heavy)), 0)


def adopt(frontier: Frontier, plan: Plan, context: Context, by: str) -> None:
    """Raise the plan's nodes, and say what and why."""
    if plan.raised:
        before, after = (max(each.decibels, 0) for each in (frontier.start, plan))
        context.notes.append(
            f"{raise_nodes(frontier, plan, by)}, where 8 bits lose the most: "
            f"by estimate {before:.0f} dB becomes {after:.0f} dB, for {plan.slowdown:+z.0%} in time"
        )


def raise_nodes(frontier: Frontier, plan: Plan, by: str) -> str:
    """Returns what was raised, in words."""
    freed = sorted((s for s in frontier.signals if plan.raised.issuperset(s.nodes)), key=lambda signal: -signal.noise)
    causes: dict[Node, str] = {}
    for signal in freed:
        alone = as_decibels(signal.noise)
        cause = f"one 8-bit scale on '{_name(signal.tensor)}' would alone hold the outputs to {alone:.0f} dB"
        for node in signal.nodes:
            causes.setdefault(node, cause)
    for node, rung in frontier.rungs.items():
        if node in plan.raised:
            usual = "it is no slower beside its raised neighbours" if node.precision.static else "its weights matter"
            assign(node, rung, f"{by}: {causes.get(node, usual)}")
    worst = listing(f"'{_name(signal.tensor)}'" for signal in freed) or "the weights"
    return f"{by} raised {len(plan.raised)} nodes around {worst}"


def _name(tensor: Tensor) -> str:
    return tensor.producer.origin.name if tensor.producer else tensor.name
