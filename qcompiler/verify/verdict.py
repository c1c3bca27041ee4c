"""The last step of a compile: run the file, and say what its scores mean."""

from dataclasses import dataclass

from qcompiler._errors import CompileError, UsageError, listing
from qcompiler._pass_manager import Context
from qcompiler._target import Artifact
from qcompiler._text import counted
from qcompiler.calibration.samples import Samples
from qcompiler.ir import Graph
from qcompiler.verify.judge import SourceFails
from qcompiler.verify.running import available
from qcompiler.verify.scoring import OutputScore

RUINED_DB, LOW_DB, FLOAT_DB = 6.0, 15.0, 30.0


@dataclass(frozen=True)
class Verdict:
    verified: bool
    basis: str  # what was run, in words
    scores: tuple[OutputScore, ...] = ()  # empty where nothing could be said of quality


def verify(artifact: Artifact, graph: Graph, context: Context) -> Verdict:
    """`artifact` is the file to ship. `graph` may have probes as extra outputs."""
    target, judge, data = context.target, context.judge, context.data
    if context.options.no_verify:
        return Verdict(False, "unverified, as asked")
    if target.runner is None or not available(target.runner):
        cause = f"{target.runner.requires} is not installed" if target.runner else f"{target.name} has no runner"
        context.warn(f"the file is unverified: {cause}")
        return Verdict(False, "unverified")
    bare, runtime = judge.without_probes(graph), target.runner.name
    try:
        scores = judge.measure(artifact if bare is graph else target.emit(graph, context), graph, target, data.verdict)
    except SourceFails as error:
        _run(artifact, bare, context, Samples())
        inputs = "these samples" if data.real_verdict else "synthetic inputs"
        context.warn(f"only loading was checked, since ONNX Runtime cannot run the source on {inputs}: {error}")
        return Verdict(False, f"loads on {runtime}")
    if bare is not graph:
        _run(artifact, bare, context, data.verdict)
    if not data.real_verdict and target.quantizes:
        return Verdict(True, f"runs on {runtime}; synthetic inputs say nothing of its quality")
    kind = "synthetic" if not data.real_verdict else "already seen" if data.seen else "unseen"
    samples = counted(len(data.verdict), f"{kind} sample")
    return Verdict(True, f"on {runtime}, over {samples}", tuple(scores))


def _run(artifact: Artifact, graph: Graph, context: Context, samples: Samples) -> None:
    with context.judge.run(artifact, graph, context.target, samples) as results:
        next(results, None)


def poor_outputs(verdict: Verdict, context: Context) -> list[OutputScore]:
    return [score for score in verdict.scores if score.sqnr_db < (LOW_DB if context.target.quantizes else FLOAT_DB)]


def describe_poor(score: OutputScore) -> str:
    worst = min(score.parts, key=lambda part: part.sqnr_db)
    where = f" in its part from {listing(map(repr, worst.tensors))}" if len(score.parts) > 1 else ""
    state = "is RUINED" if score.sqnr_db < RUINED_DB else "is noisy"
    return f"the output '{score.name}' {state}: {score.sqnr_db:.1f} dB{where}"


def check_measurable(context: Context) -> None:
    """Refuse, before any work, a gate that could not be judged."""
    options = context.options
    gates = {"--fail-under": options.fail_under, "--min-sqnr": options.min_sqnr, "metric": options.metric}
    for flag in (flag for flag, value in gates.items() if value is not None):
        if options.no_verify:
            raise UsageError(f"{flag} needs the file to be run, so it cannot go with --no-verify")
        if context.target.quantizes and not context.data.real_verdict:
            raise UsageError(f"{flag} needs real data, since synthetic inputs say nothing of quality: add --calib")


def apply_gates(verdict: Verdict, context: Context) -> None:
    options = context.options
    for flag, least in (("--fail-under", options.fail_under), ("--min-sqnr", options.min_sqnr)):
        if least is not None and not verdict.scores:
            raise CompileError(f"{flag} cannot be judged: the file has no score ({verdict.basis})")
        if least is not None and (short := [score for score in verdict.scores if score.sqnr_db < least]):
            reached = ", ".join(f"'{score.name}' reaches {score.sqnr_db:.1f} dB" for score in short)
            raise CompileError("\n".join([f"{flag} {least:g} is not met: {reached}", *context.warnings]))
    if options.strict and (context.warnings or not verdict.verified):
        raise CompileError("--strict: " + "\n--strict: ".join(context.warnings or ["the file is unverified"]))
