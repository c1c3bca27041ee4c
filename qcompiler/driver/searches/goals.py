"""--min-sqnr and a user's metric: the cheapest plan that the real runtime shows to be good enough."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qcompiler.driver.pass_manager import trial
from qcompiler.driver.searches import trials
from qcompiler.driver.searches.candidates import TUNING_SAMPLES, Candidates, Score
from qcompiler.ir import Graph
from qcompiler.options.table import integer_flag
from qcompiler.quantization.mixed_precision import adopt
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context, Pass


@dataclass(frozen=True)
class _Goal:
    flag: str
    least: float
    score: Score
    unit: str = ""


def reach_goals(graph: Graph, finishing: Sequence[Pass], context: Context) -> None:
    """Raise nodes of a float graph, which the `finishing` passes would quantize."""
    options, data = context.options, context.data
    if options.min_sqnr is None and options.metric is None:
        return
    if not trials.can_measure(graph, context):
        raise CompileError("--min-sqnr and metric need real --calib data, and a source that ONNX Runtime can run")
    if options.min_sqnr is not None:
        flag, tuning = f"--min-sqnr {options.min_sqnr:g}", data.fit.spread(TUNING_SAMPLES)
        goal = _Goal(flag, options.min_sqnr, lambda g: trials.worst_sqnr(g, context, tuning), " dB")
        _reach(graph, finishing, context, goal)
        # The file is judged on other samples, and falling just short there would fail a goal that is within reach.
        if _reach(
            graph, finishing, context, replace(goal, score=lambda g: trials.worst_sqnr(g, context, data.validation))
        ):
            data.mark_seen(data.validation)
    if options.metric is not None:
        _reach(graph, finishing, context, _metric_goal(graph, context))


def require_metric(finished: Graph, context: Context) -> None:
    goal = _metric_goal(finished, context)
    if (reached := goal.score(finished)) < goal.least:
        raise CompileError(f"{goal.flag} is not met: the file gets {reached:.4g}")


def meets_metric(finished: Graph, context: Context) -> bool:
    goal = _metric_goal(finished, context)
    return goal.score(finished) >= goal.least


def _metric_goal(graph: Graph, context: Context) -> _Goal:
    original, drop = trials.metric_of_source(graph, context), context.options.max_drop or 0.0
    flag = f"max_drop={drop:g} from a metric of {original:g}"
    return _Goal(flag, original - drop, lambda finished: trials.metric_of(finished, context))


def _reach(graph: Graph, finishing: Sequence[Pass], context: Context, goal: _Goal) -> bool:
    """Returns whether anything had to be raised."""
    reached = goal.score(trial(graph, finishing, context))
    if reached >= goal.least:
        return False
    candidates = Candidates(graph, finishing, context)
    best = max(reached, candidates.score(candidates.top, goal.score)) if candidates.plans else reached
    if best < goal.least:
        limit = f"{flag} allows" if (flag := integer_flag(context.options)) else "the flags allow"
        raise CompileError(
            f"{goal.flag} is out of reach: with all raised that {limit}, it gets to {best:.4g}{goal.unit}"
        )
    adopt(*candidates.plans[candidates.lowest(goal.score, goal.least, 0, candidates.top)], context, goal.flag)
    return True
