"""--fail-under, --min-sqnr and --strict: tests of the finished file, which never alter it."""

from qcompiler._errors import CompileError, UsageError
from qcompiler._options import Options
from qcompiler._pass_manager import Context
from qcompiler._text import counted
from qcompiler.calibration.dataset import FEWEST_SCORED, FEWEST_TO_GATE
from qcompiler.verify.scoring import EXACT_DB
from qcompiler.verify.verdict import Verdict


def _floors(options: Options) -> dict[str, float]:
    """The least SQNR by flag. One that no score can fall below is no test, and needs no samples."""
    given = {"--fail-under": options.fail_under, "--min-sqnr": options.min_sqnr}
    return {flag: least for flag, least in given.items() if least is not None and least > -EXACT_DB}


def check_measurable(context: Context) -> None:
    """Refuse, before any work, a gate that could not be judged."""
    options, floors = context.options, _floors(context.options)
    for flag in [*floors, *(["metric"] if options.metric else [])]:
        if options.no_verify:
            raise UsageError(f"{flag} needs the file to be run, so it cannot go with --no-verify")
        if context.target.quantizes and not context.data.real_verdict:
            raise UsageError(f"{flag} needs real data, since synthetic inputs say nothing of quality: add --calib")
        if flag in floors and (shortage := _too_few_samples(context)):
            raise UsageError(f"{flag} cannot be judged: {shortage}")


def _too_few_samples(context: Context) -> str | None:
    count = context.data.count_distinct()
    if count >= FEWEST_SCORED or not context.data.real_verdict:
        return None
    return (
        f"only {counted(count, 'distinct sample')} would be scored, and fewer than {FEWEST_SCORED} can flatter any "
        f"file. Give --eval {FEWEST_SCORED} or more, or --calib {FEWEST_TO_GATE} or more."
    )


def apply_gates(verdict: Verdict, context: Context) -> None:
    for flag, least in _floors(context.options).items():
        if not verdict.scores:
            raise CompileError(f"{flag} cannot be judged: the file has no score ({verdict.basis})")
        if short := [score for score in verdict.scores if score.sqnr_db < least]:
            reached = ", ".join(f"'{score.name}' reaches {score.sqnr_db:.1f} dB" for score in short)
            raise CompileError("\n".join([f"{flag} {least:g} is not met: {reached}", *context.warnings]))
    if context.options.strict and (faults := [*context.warnings, *filter(None, [_doubt(verdict, context)])]):
        raise CompileError("\n".join(f"--strict: {fault}" for fault in faults))


def _doubt(verdict: Verdict, context: Context) -> str | None:
    if not verdict.verified:
        return None if context.warnings else "the file is unverified"
    return "the file has no score: add --calib or --eval" if verdict.drawn else _too_few_samples(context)
