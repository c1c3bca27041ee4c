"""Refusing a ruined file, and naming the cure."""

from collections.abc import Iterator

from qcompiler.report.compilation import Compilation
from qcompiler.support.errors import CompileError
from qcompiler.validation.validate import describe_poor


def refuse_ruined(compilation: Compilation) -> None:
    """An explicit --fail-under takes the place of this test."""
    context, ruined = compilation.context, compilation.validation.ruined
    if ruined and context.options.fail_under is None:
        heads = tuple(map(describe_poor, ruined))
        inputs = " on synthetic inputs" if not context.data.real_validation else ""
        raise CompileError(
            "\n".join([
                f"no file was written, since it would be wrong{inputs}:",
                *(f"  {warning}" for warning in context.warnings if warning.startswith(heads)),
                *_cures(compilation),
                "--fail-under=-1000 writes it all the same.",
            ])
        )  # fmt: skip


def _cures(compilation: Compilation) -> Iterator[str]:
    """What stood in the way of a rescue."""
    context, graph = compilation.context, compilation.graph
    options, target = context.options, context.target
    if compilation.narrowed_doubles:
        yield (
            "The source computes in double, and float32 has only 7 digits. If values have a large offset, as "
            "timestamps do, take it off before the model."
        )
    if not target.quantizes:
        return
    if not compilation.rescuable:
        yield "At -O2 or above, mixed precision (the pass `guard`) raises the precision of what causes this."
    if any(tensor.quant and not tensor.pinned for tensor in (*graph.inputs, *graph.outputs)):
        yield "One scale may not hold an integer input or output: try --io float, or cut it in parts with --outputs."
    if target.integer_only:
        yield f"Float ops could save it, which {'--integer-only' if options.integer_only else target.name} forbids."
    if options.keep_int8 or options.keep_int16 or options.fixed_range != "auto":
        yield "Nodes that --keep-int8, --keep-int16 or --fixed-range settle are never raised."
