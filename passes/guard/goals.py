"""--min-sqnr and a user's metric: the cheapest plan that the real runtime shows to be good enough."""

from dataclasses import dataclass, replace

from qcompiler._errors import CompileError
from qcompiler._pass_manager import Context, Stage, graph_pass, needed_by_flags
from qcompiler.ir import Graph
from qcompiler.passes.guard import trials
from qcompiler.passes.guard.guard import adopt
from qcompiler.passes.guard.ladder import TUNING_SAMPLES, Ladder, Score


@dataclass(frozen=True)
class _Goal:
    flag: str
    least: float
    score: Score
    unit: str = ""


@graph_pass("reach-goals", Stage.GUARD, needed_by=needed_by_flags("min_sqnr", "metric"))
def reach_goals(graph: Graph, context: Context) -> None:
    """Under --min-sqnr or a metric, raise as little as possible, by estimated cost, until the goal is met."""
    options, data = context.options, context.data
    if options.min_sqnr is None and options.metric is None:
        return
    if not trials.can_measure(context):
        raise CompileError("--min-sqnr and metric need real --calib data, and a source that ONNX Runtime can run")
    if options.min_sqnr is not None:
        flag, tuning = f"--min-sqnr {options.min_sqnr:g}", data.fit.spread(TUNING_SAMPLES)
        goal = _Goal(flag, options.min_sqnr, lambda g: trials.worst_sqnr(g, context, tuning), " dB")
        _reach(graph, context, goal)
        # The file is judged on other samples, and falling just short there would fail a goal that is within reach.
        if _reach(graph, context, replace(goal, score=lambda g: trials.worst_sqnr(g, context, data.verdict))):
            data.mark_seen(data.verdict)
    if options.metric is not None:
        _reach(graph, context, _metric_goal(context))


def require_metric(finished: Graph, context: Context) -> None:
    goal = _metric_goal(context)
    if (reached := goal.score(finished)) < goal.least:
        raise CompileError(f"{goal.flag} is not met: the file gets {reached:.4g}")


def _metric_goal(context: Context) -> _Goal:
    original, drop = trials.metric_of_source(context), context.options.max_drop or 0.0
    flag = f"max_drop={drop:g} from a metric of {original:g}"
    return _Goal(flag, original - drop, lambda finished: trials.metric_of(finished, context))


def _reach(graph: Graph, context: Context, goal: _Goal) -> bool:
    """Returns whether anything had to be raised."""
    reached = goal.score(context.trial(graph))
    if reached >= goal.least:
        return False
    ladder = Ladder(graph, context)
    best = max(reached, ladder.score(ladder.top, goal.score)) if ladder.rungs else reached
    if best < goal.least:
        limit = "--integer-only allows" if context.target.integer_only else "the flags allow"
        raise CompileError(
            f"{goal.flag} is out of reach: with all raised that {limit}, it gets to {best:.4g}{goal.unit}"
        )
    adopt(*ladder.rungs[ladder.lowest(goal.score, goal.least, 0, ladder.top)], context, goal.flag)
    return True
