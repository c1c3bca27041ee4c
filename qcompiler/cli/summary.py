"""The few lines that a compile ends with."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from qcompiler.cli.terminal import titled
from qcompiler.ir import Node, Precision, ops
from qcompiler.report.compilation import Compilation
from qcompiler.scoring.sqnr import OutputScore
from qcompiler.support.text import counted, size_text


def score_text(score: OutputScore) -> str:
    details = [
        f"worst of {len(score.parts)} parts" if len(score.parts) > 1 else "",
        "scored before its rows are selected" if score.probed else "",
        "" if score.top1_agreement is None else f"top-1 agreement {score.top1_agreement:.0%}",
    ]
    return f"{score.name}: " + ", ".join([f"{score.sqnr_db:.1f} dB", *filter(None, details)])


def summary(compilation: Compilation, output: Path, verbose: bool) -> str:
    context = compilation.context
    title = f"{output}: {size_text(compilation.size)}, {context.target.name}, -O{context.options.opt_level}"
    return titled(title, _rows(compilation, verbose))


def _rows(compilation: Compilation, verbose: bool) -> Iterator[tuple[str, str]]:
    context, graph = compilation.context, compilation.graph
    nodes = compilation.computing if context.target.quantizes else []
    if placement := compilation.placement:
        yield "device", placement.describe() + ("" if placement.ran else ", by the target's rules")
        yield from (("device", note) for note in placement.notes)
    if nodes:
        yield "integer", _integer_share(nodes, compilation)
    for selection in context.selections:
        yield "selected", f"{selection.flag} {selection.selector}: {counted(len(selection.origins), 'source node')}"
    for tensor in (*graph.inputs, *graph.outputs):
        if quant := tensor.quant:
            yield "io", f"{tensor.name}: {quant.dtype}, scale {quant.step:.9g}, zero point {quant.zero_point}"
    yield from (("SQNR", score_text(score)) for score in compilation.validation.scores)
    yield "checked", compilation.validation.basis
    yield from (("note", note) for note in context.notes)
    if verbose:
        yield from ((n.precision.value, f"{n.label}: {n.reason}") for n in nodes if not n.precision.static)


def _integer_share(nodes: Sequence[Node], compilation: Compilation) -> str:
    integer = sum(node.precision is not Precision.FLOAT for node in nodes)
    heavy = Counter(compilation.precision_name(node) for node in nodes if ops.is_heavy(node))
    kinds = ", ".join(f"{count} {name}" for name, count in heavy.most_common()) or "none"
    return f"{integer} of {len(nodes)} ops ({integer / len(nodes):.0%}); convolutions and matmuls: {kinds}"


def timings(compilation: Compilation) -> str:
    times = compilation.times
    return "\n".join(f"{seconds:8.3f} s  {name}" for name, seconds in [*times, ("total", sum(s for _, s in times))])
