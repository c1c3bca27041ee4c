"""The few lines that a compile ends with."""

from collections import Counter
from pathlib import Path

from qcompiler.cli.terminal import titled
from qcompiler.ir import Precision, ops
from qcompiler.report.compilation import Compilation
from qcompiler.verify.scoring import OutputScore


def size_text(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def score_text(score: OutputScore) -> str:
    details = [
        f"worst of {len(score.parts)} parts" if len(score.parts) > 1 else "",
        "scored before its rows are selected" if score.probed else "",
        "" if score.top1_agreement is None else f"top-1 agreement {score.top1_agreement:.0%}",
    ]
    return f"{score.name}: " + ", ".join([f"{score.sqnr_db:.1f} dB", *filter(None, details)])


def summary(compilation: Compilation, output: Path, verbose: bool) -> str:
    context, nodes = compilation.context, compilation.computing
    rows = []
    if context.target.quantizes and nodes:
        integer = sum(node.precision is not Precision.FLOAT for node in nodes)
        heavy = Counter(compilation.precision_name(node) for node in nodes if ops.is_heavy(node))
        kinds = ", ".join(f"{count} {name}" for name, count in heavy.most_common()) or "none"
        rows.append(
            (
                "integer",
                f"{integer} of {len(nodes)} ops ({integer / len(nodes):.0%}); convolutions and matmuls: {kinds}",
            )
        )
    rows += [
        ("selected", f"{s.flag} {s.selector}: {len(s.origins)} source node" + "s" * (len(s.origins) > 1))
        for s in context.selections
    ]
    for tensor in (*compilation.graph.inputs, *compilation.graph.outputs):
        if quant := tensor.quant:
            rows.append(
                ("port", f"{tensor.name}: {quant.dtype}, scale {quant.step:.9g}, zero point {quant.zero_point}")
            )
    rows += [("SQNR", score_text(score)) for score in compilation.verdict.scores]
    rows += [("checked", compilation.verdict.basis), *(("note", note) for note in context.notes)]
    if verbose and context.target.quantizes:
        rows += [(node.precision.value, f"{node.label}: {node.reason}") for node in nodes if not node.precision.static]
    title = f"{output}: {size_text(compilation.size)}, {context.target.name}, -O{context.options.opt_level}"
    return titled(title, rows)


def timings(compilation: Compilation) -> str:
    times = compilation.inspector.times
    return "\n".join(f"{seconds:8.3f} s  {name}" for name, seconds in [*times, ("total", sum(s for _, s in times))])
