"""--fail-under, --min-sqnr and --strict: tests of the finished file, which never alter it."""

from qcompiler.data.dataset import FEWEST_SCORED, FEWEST_TO_GATE
from qcompiler.options.table import Options
from qcompiler.scoring.sqnr import EXACT_DB
from qcompiler.support.errors import CompileError, UsageError
from qcompiler.support.text import counted
from qcompiler.target.target import Context
from qcompiler.validation.validate import Validation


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
        if context.target.quantizes and not context.data.real_validation:
            raise UsageError(f"{flag} needs real data, since synthetic inputs say nothing of quality: add --calib")
        if flag in floors and (shortage := _too_few_samples(context)):
            raise UsageError(f"{flag} cannot be judged: {shortage}")


def _too_few_samples(context: Context) -> str | None:
    count = context.data.count_distinct()
    if count >= FEWEST_SCORED or not context.data.real_validation:
        return None
    return (
        f"only {counted(count, 'distinct sample')} would be scored, and fewer than {FEWEST_SCORED} can flatter any "
        f"file. Give --eval {FEWEST_SCORED} or more, or --calib {FEWEST_TO_GATE} or more."
    )


def apply_gates(validation: Validation, context: Context) -> None:
    for flag, least in _floors(context.options).items():
        if not validation.scores:
            raise CompileError(f"{flag} cannot be judged: the file has no score ({validation.basis})")
        if short := [score for score in validation.scores if score.sqnr_db < least]:
            reached = ", ".join(f"'{score.name}' reaches {score.sqnr_db:.1f} dB" for score in short)
            raise CompileError("\n".join([f"{flag} {least:g} is not met: {reached}", *context.warnings]))
    if context.options.strict and (faults := [*context.warnings, *filter(None, [_doubt(validation, context)])]):
        raise CompileError("\n".join(f"--strict: {fault}" for fault in faults))


def _doubt(validation: Validation, context: Context) -> str | None:
    if not validation.verified:
        return None if context.warnings else "the file is unverified"
    return "the file has no score: add --calib or --eval" if validation.drawn else _too_few_samples(context)
