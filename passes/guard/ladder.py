"""Plans of rising cost, and the cheapest that the real runtime shows to be good enough."""

from collections.abc import Callable

from qcompiler._pass_manager import Context
from qcompiler.calibration.sensitivity import measure
from qcompiler.ir import Graph
from qcompiler.passes.guard.frontier import Frontier, Plan

TUNING_SAMPLES = 16
Score = Callable[[Graph], float]  # of a finished graph


class Ladder:
    """Each rung costs more and promises more than the one before, up to the one that raises all that may be."""

    def __init__(self, graph: Graph, context: Context) -> None:
        self.graph, self.context = graph, context
        measure(graph, context, context.data.fit.spread(TUNING_SAMPLES), TUNING_SAMPLES, dynamic=True)
        frontiers = [Frontier(graph, context, to_float) for to_float in (False, True)]
        plans = [(frontier, plan) for frontier in frontiers for plan in frontier.plans(prices=33)]
        self.rungs: list[tuple[Frontier, Plan]] = []
        for frontier, plan in sorted(plans, key=lambda pair: (pair[1].expense, pair[1].noise)):
            if plan.raised and (not self.rungs or plan.noise < 0.98 * self.rungs[-1][1].noise):
                self.rungs.append((frontier, plan))
        if (top := frontiers[-1]).rungs:
            self.rungs.append((top, top.evaluate(frozenset(top.rungs))))
        self._scores: dict[tuple[int, Score], float] = {}

    @property
    def top(self) -> int:
        return len(self.rungs) - 1

    def score(self, rung: int, score: Score) -> float:
        if (rung, score) not in self._scores:
            frontier, plan = self.rungs[rung]
            copy = self.graph.copy()
            for node, twin in zip(self.graph.nodes, copy.nodes):
                twin.precision = frontier.rungs[node] if node in plan.raised else node.precision
            self._scores[rung, score] = result = score(self.context.trial(copy))
            self.context.progress.log(f"raising {len(plan.raised)} nodes reaches {result:.4g}")
        return self._scores[rung, score]

    def lowest(self, score: Score, least: float, low: int, high: int) -> int:
        """By bisection, a rung from `low` to `high` that scores `least`, given that `high` does."""
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self.score(middle, score) >= least else (middle + 1, high)
        return high
