"""Holding a task's metric: to --max-drop, or unasked to the drop that most users accept."""

import math
from collections.abc import Sequence

from qcompiler.data.samples import Samples
from qcompiler.driver.pass_manager import trial
from qcompiler.driver.searches.candidates import Candidates
from qcompiler.ir import Graph, Node, Precision, ops
from qcompiler.quantization.frontier import Frontier, Plan
from qcompiler.quantization.mixed_precision import raise_nodes, spare_layers
from qcompiler.target.target import Context, Pass
from qcompiler.tasks.score import ROUNDING, TaskScore
from qcompiler.validation.examining import Examiner

_FEWEST_TUNED, _MOST_TUNED = 16, 64  # samples
_NEAR_THE_BEST = 1.25  # where the aim is out of reach, this many times the least drop will do
_NEARLY_FREE = 0.1  # of the time
_WORTHWHILE = 0.8  # of the present drop; a plan that leaves more is not bought unasked


def hold_the_metric(
    graph: Graph, finishing: Sequence[Pass], context: Context, present: TaskScore, promised: bool
) -> str | None:
    """Raise as little of a float graph as brings the drop within what is tolerated, or else near the least.

    Returns what was raised, in words.
    """
    exam, data = context.exam, context.data
    assert exam is not None
    if not promised and present.within_promise and present.drop.cautious * _WORTHWHILE <= present.tolerated:
        return None
    candidates, examiner = Candidates(graph, finishing, context), Examiner(exam, context)
    affordable, highest_aim = _allowance(candidates, present, promised, examiner)
    candidates.keep(affordable)
    if not candidates.plans:
        return None
    # --eval steers only where the calibration samples are too few, or do not show the loss.
    apart = data.scored_from is not None and not data.synthetic and len(data.fit) >= _FEWEST_TUNED
    top, judged = candidates.top, examiner.score
    tuned = Examiner(exam.on(data.fit.spread(_MOST_TUNED)), context).score if apart else judged
    least_drop = -candidates.score(top, tuned)
    aim = present.tolerated + ROUNDING
    if least_drop > aim:
        broken = promised and not present.within_promise
        if least_drop > present.drop.cautious * (1 if broken else _WORTHWHILE):
            return None
        aim = max(least_drop, min(least_drop * _NEAR_THE_BEST, highest_aim))
    candidate = 0
    if not apart or -tuned(trial(graph, finishing, context)) > aim:
        candidate = candidates.lowest(tuned, -aim, 0, top)
    short = apart and (promised or least_drop <= present.tolerated) and -candidates.score(candidate, judged) > aim
    if short:
        candidate = candidates.lowest(judged, -aim, candidate, top)
    if not promised:
        candidate = max(candidate, _nearly_as_cheap(candidates, candidate), key=lambda n: candidates.score(n, tuned))
    if short or not apart:
        data.mark_seen(Samples(exam.samples.loaders[: exam.held_out]))
    frontier, plan = candidates.plans[candidate]
    return raise_nodes(frontier, plan, "--max-drop" if promised else "the rescue")


def _allowance(
    candidates: Candidates, present: TaskScore, promised: bool, examiner: Examiner
) -> tuple[Sequence[int], float]:
    """The candidates that may be taken, and how high the search may aim where the tolerated drop is out of reach.

    A promise may leave much of the model in float. Room for luck may not: a third of the layers for a promise, and
    unasked only those that mixed precision could have taken.
    """
    every, modest = range(len(candidates.plans)), candidates.numbers(_is_still_quantized)
    if promised:
        can_keep = present.within_promise or (modest and _keeps_the_promise(candidates, modest[-1], examiner, present))
        return (modest, math.inf) if can_keep else (every, 0.0)
    spare, without_room = spare_layers(candidates.graph), present.tolerated * present.drop.luck
    thrifty = candidates.numbers(lambda _, plan: plan.layers <= spare)
    if present.within_promise or (thrifty and -candidates.score(thrifty[-1], examiner.score) <= without_room):
        return thrifty, without_room
    return every if present.ruined else modest, math.inf


def _keeps_the_promise(candidates: Candidates, number: int, examiner: Examiner, present: TaskScore) -> bool:
    """Even if a cheaper plan that comes near it is taken."""
    drop = candidates.score(number, lambda finished: examiner.drop_of(finished).assured)
    return drop * _NEAR_THE_BEST <= present.tolerated


def _nearly_as_cheap(candidates: Candidates, chosen: int) -> int:
    """An estimate may be too low by half, so a little more is raised, though not so as to begin giving up layers."""
    (_, plan), spare = candidates.plans[chosen], spare_layers(candidates.graph)
    most = spare if plan.layers <= spare else math.inf
    plans = enumerate(each for _, each in candidates.plans)
    return max(number for number, each in plans if each.expense <= plan.expense + _NEARLY_FREE and each.layers <= most)


def _is_still_quantized(frontier: Frontier, plan: Plan) -> bool:
    """Whether at least two thirds of the layers multiply in integers. Nobody who asked for int8 wants less."""
    scheme, layers = frontier.context.target.scheme, list(filter(ops.is_heavy, frontier.graph.nodes))

    def in_float(node: Node) -> bool:
        precision = frontier.raised_to[node] if node in plan.raised else node.precision
        has_kernel = node.op == "Linear" or scheme.dynamic_convolutions
        return precision is Precision.FLOAT or (precision is Precision.DYNAMIC and not has_kernel)

    return 3 * sum(map(in_float, layers)) <= len(layers)
