"""Mixed precision: raising the nodes where one scale destroys a signal, or where much is won for little."""

import math

import numpy as np

from qcompiler.analysis.noise import is_measured
from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.quantization.capability import assign
from qcompiler.quantization.frontier import Frontier, Plan, as_decibels
from qcompiler.quantization.policy import POLICY
from qcompiler.scoring.sqnr import RUINED_DB
from qcompiler.support.errors import listing
from qcompiler.target.target import Context


def spend(graph: Graph, context: Context, slowdown: float) -> None:
    """Mixed precision with more to spend: the most accurate plan that leaves the file at most this much slower."""
    if is_measured(graph):
        frontier = Frontier(graph, context)
        affordable = affordable_plans(frontier, slowdown - _spent(graph), prices=21)
        best = max(
            [unasked_plan(frontier), *affordable], key=lambda plan: min(plan.decibels, POLICY.enough_db) - plan.expense
        )
        adopt(frontier, best, context, "the search")


def affordable_plans(frontier: Frontier, slowdown: float, prices: int = 11) -> list[Plan]:
    most = spare_layers(frontier.graph)
    return [plan for plan in frontier.plans(prices) if plan.layers <= most and plan.slowdown <= max(slowdown, 0)]


def unasked_plan(frontier: Frontier) -> Plan:
    """The plan whose gain in accuracy most exceeds its price, of those within the allowance of time."""
    start, plans = frontier.start, affordable_plans(frontier, math.inf)
    static_layers = max(sum(ops.is_heavy(node) and node.precision.static for node in frontier.graph.nodes), 1)

    def net_worth(plan: Plan) -> float:
        price = POLICY.price_of_time * plan.slowdown + POLICY.price_of_layers * plan.layers / static_layers
        return _gain(start.decibels, plan.decibels) - price - POLICY.least_worth * bool(plan.raised)

    allowance = _allowance(start, plans, _spent(frontier.graph))
    return max((plan for plan in plans if plan.slowdown <= allowance), key=net_worth)


def _gain(before_db: float, after_db: float) -> float:
    before, after = np.interp([before_db, after_db], POLICY.sqnr_points, POLICY.worth_points)
    return float(after - before) + POLICY.worth_below_zero * (min(after_db, 0) - min(before_db, 0))


def _allowance(start: Plan, plans: list[Plan], spent: float) -> float:
    """The slowdown that a plan may cost: the usual one, on top of what a repair takes."""
    best_db = max(plan.decibels for plan in plans)

    def slowdown_to_reach(decibels: float) -> float:
        return max(min((plan.slowdown for plan in plans if plan.decibels >= max(decibels, 0)), default=0), 0)

    repair = slowdown_to_reach(min(best_db, POLICY.usable_db) - POLICY.far_db)
    allowance = min(repair + POLICY.slowdown, POLICY.repair_slowdown) - spent
    if start.decibels < RUINED_DB:
        rescue = slowdown_to_reach(min(best_db - POLICY.near_best_db, POLICY.rescued_db))
        allowance = max(allowance, rescue)
    return max(allowance, 0)


def _spent(graph: Graph) -> float:
    return sum(node.overhead for node in graph.nodes)


def spare_layers(graph: Graph) -> int:
    """How many more convolutions and matmuls may leave static int8."""
    heavy = [node for node in graph.nodes if ops.is_heavy(node)]
    if 2 * sum(node.op in ops.CONVOLUTIONS for node in heavy) <= len(heavy):
        return len(heavy)
    return max(sum(node.precision.static for node in heavy) - math.ceil(POLICY.static_share * len(heavy)), 0)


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
        cause = f"one 8-bit scale on {_name(signal.tensor)} would alone hold the outputs to {alone:.0f} dB"
        for node in signal.nodes:
            causes.setdefault(node, cause)
    for node, higher in frontier.raised_to.items():
        if node in plan.raised:
            usual = "it is no slower beside its raised neighbours" if node.precision.static else "its weights matter"
            assign(node, higher, f"{by}: {causes.get(node, usual)}")
    worst = listing(_name(signal.tensor) for signal in freed) or "the weights"
    return f"{by} raised {len(plan.raised)} nodes around {worst}"


def _name(tensor: Tensor) -> str:
    return tensor.producer.origin.title if tensor.producer else f"'{tensor.name}'"
