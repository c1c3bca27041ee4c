"""The last step of a compile: run the file, and say what its scores mean."""

from dataclasses import dataclass

from qcompiler._errors import listing
from qcompiler._pass_manager import Context
from qcompiler._target import Artifact, Target
from qcompiler._text import counted
from qcompiler.calibration.samples import Samples
from qcompiler.ir import Graph
from qcompiler.verify.running import nearest_installed
from qcompiler.verify.scoring import LOW_DB, RUINED_DB, OutputScore
from qcompiler.verify.simulation import SIMULATION, CannotCompare

FLOAT_DB = 30.0  # below this, a float file is noisy


@dataclass(frozen=True)
class Verdict:
    verified: bool  # the file ran on its own runtime, beside the source
    basis: str  # what was run, in words
    measured: tuple[OutputScore, ...] = ()
    drawn: bool = False  # on inputs that can show an integer file to be ruined, but not to be good

    @property
    def scores(self) -> tuple[OutputScore, ...]:
        """Empty where nothing can be said of quality."""
        return () if self.drawn else self.measured

    @property
    def ruined(self) -> list[OutputScore]:
        return [score for score in self.measured if score.sqnr_db < RUINED_DB]


def verify(artifact: Artifact, graph: Graph, in_float: Graph, context: Context) -> Verdict:
    """`artifact` is the file to ship. `graph` may have probes as extra outputs, and so may its float form."""
    target, judge, data = context.target, context.judge, context.data
    if context.options.no_verify:
        return Verdict(False, "unverified, as asked")
    runner, bare = nearest_installed(target.runner), judge.without_probes(graph)
    runtime, own = runner.name if runner else SIMULATION, runner is not None and runner is target.runner
    if not own:
        context.warn(f"the file is unverified: {_why_not_run(target)}, so it was scored on {runtime}")
    try:
        scores = _measure(artifact if bare is graph else target.emit(graph, context), graph, in_float, context)
    except CannotCompare as error:
        return _only_loaded(artifact, bare, context, error)
    if bare is not graph:
        _run(artifact, bare, context, data.verdict)
    verified = own and judge.stand_in is None
    if not data.real_verdict and target.quantizes:
        return Verdict(verified, f"runs on {runtime}; synthetic inputs say nothing of its quality", scores, drawn=True)
    return Verdict(verified, f"on {runtime}, over {_describe_samples(context)}", scores)


def _why_not_run(target: Target) -> str:
    return f"{target.runner.requires} is not installed" if target.runner else f"{target.name} has no runner"


def _measure(artifact: Artifact, graph: Graph, in_float: Graph, context: Context) -> tuple[OutputScore, ...]:
    judge, data = context.judge, context.data
    try:
        scores = judge.measure(artifact, graph, context.target, data, data.verdict)
        if any(score.sqnr_db < RUINED_DB for score in scores) and not data.real_verdict and data.second_guess():
            again = judge.measure(artifact, graph, context.target, data, data.second_guess())
            scores = [max(pair, key=lambda score: score.sqnr_db) for pair in zip(scores, again)]
        return tuple(scores)
    except CannotCompare as error:
        if judge.stand_in is not None or not context.target.quantizes:
            raise
        judge.stand_in = in_float
        against_float = _measure(artifact, graph, in_float, context)
        context.warn(f"the file was scored against its own float graph, as ONNX Runtime cannot run the source: {error}")
        return against_float


def _only_loaded(artifact: Artifact, graph: Graph, context: Context, error: CannotCompare) -> Verdict:
    inputs = "these samples" if context.data.real_verdict else "synthetic inputs"
    if (runner := nearest_installed(context.target.runner)) is None:
        context.warn(f"nothing was checked, since ONNX Runtime cannot run the model on {inputs}: {error}")
        return Verdict(False, "unverified")
    _run(artifact, graph, context, Samples())
    context.warn(f"only loading was checked, since ONNX Runtime cannot run the source on {inputs}: {error}")
    return Verdict(False, f"loads on {runner.name}")


def _run(artifact: Artifact, graph: Graph, context: Context, samples: Samples) -> None:
    with context.judge.run(artifact, graph, context.target, samples) as results:
        next(results, None)


def _describe_samples(context: Context) -> str:
    data, count = context.data, len(context.data.verdict)
    if not data.real_verdict:
        return counted(count, "synthetic sample")
    if not context.target.quantizes:  # nothing was fitted to any
        return counted(count, "sample")
    seen = data.count_seen()
    if 0 < seen < count:
        return f"{count} samples, {seen} of them already seen"
    return counted(count, "already seen sample" if seen else "unseen sample")


def poor_outputs(verdict: Verdict, context: Context) -> list[OutputScore]:
    least = RUINED_DB if verdict.drawn else LOW_DB if context.target.quantizes else FLOAT_DB
    return [score for score in verdict.measured if score.sqnr_db < least]


def describe_poor(score: OutputScore) -> str:
    worst, state = score.worst, "is RUINED" if score.sqnr_db < RUINED_DB else "is noisy"
    where = (
        f" in its column{'s' * (len(worst.columns) > 1)} {listing(map(str, worst.columns))}" if worst.columns else ""
    )
    if any(part.tensors != worst.tensors for part in score.parts):
        where += f" {'of' if where else 'in'} its part from {listing(map(repr, worst.tensors))}"
    where += " at other dynamic sizes than the samples'" if worst.resized else ""
    return f"the output '{score.name}' {state}: {score.sqnr_db:.1f} dB{where}"
