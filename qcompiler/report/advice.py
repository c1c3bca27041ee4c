"""What the user should hear about a finished compile."""

from collections import Counter

from qcompiler.analysis.noise import node_noise
from qcompiler.analysis.sensitivity import measure_sensitivity
from qcompiler.ir import Node, ops
from qcompiler.ir.walks import reachable
from qcompiler.quantization.static_scales import describe_uncalibrated
from qcompiler.report.compilation import Compilation
from qcompiler.report.suspects import raising_flags, sharing_its_scale
from qcompiler.support.errors import listing
from qcompiler.support.text import counted
from qcompiler.validation.validate import FLOAT_DB, describe_poor, poor_outputs

_MOST_FLAGS = 6
_MOST_FALLBACKS = 4


def advise(compilation: Compilation) -> None:
    """Add notes and warnings to the compile's context."""
    context = compilation.context
    poor = poor_outputs(compilation.validation, context)
    remedy = _remedy(compilation) if poor else ""
    for score in poor:
        context.warn(describe_poor(score) + remedy)
    for score in compilation.validation.scores if not context.target.quantizes else ():
        if score not in poor and score.selected_db is not None and score.selected_db < FLOAT_DB:
            context.warn(
                f"the output '{score.name}' differs from the source's ({score.selected_db:.1f} dB), though all "
                "before its rows are selected agrees: near ties may fall either way"
            )
    if context.target.scheme.precision.static and not compilation.calibrated:
        context.notes.append(describe_uncalibrated(context))
    if compilation.calibrated:
        sources = {(n.origin.name, n.origin.op): None for n in compilation.computing if not n.precision.static}
        floats = Counter(op for _, op in sources)
        if floats:
            kinds = listing((f"{count} {op}" for op, count in floats.most_common()), 4)
            context.notes.append(f"float ops remain ({kinds}), which NPUs reject; --integer-only forbids them")
        if dynamic := [repr(tensor.name) for tensor in compilation.graph.inputs if not tensor.is_static]:
            context.notes.append(f"dynamic shapes remain ({listing(dynamic)}), which NPUs reject; --shape fixes them")
    if (placement := compilation.placement) and (fallbacks := placement.fallbacks):
        named = listing((f"'{each.name}' ({each.op}): {each.reason}" for each in fallbacks), _MOST_FALLBACKS)
        context.warn(f"{placement.device} leaves {counted(len(fallbacks), 'op')} to the host: {named}")
    if context.options.activations == "symmetric" and compilation.graph.prequantized:
        context.warn("--activations symmetric does not change the scales that the source already has")
    for copy, name in compilation.graph.echoes.items():
        context.notes.append(f"the output '{name}' is also an input, so its tensor is named '{copy}'")
    context.notes.extend(compilation.artifact.notes)


def _remedy(compilation: Compilation) -> str:
    """The node to blame, and the flags to try."""
    context, graph = compilation.context, compilation.planned
    if not context.target.quantizes:
        return ". Try --verify-each, and if the source computes in double or half, check that float32 suits it."
    if (
        context.data.synthetic
        and context.data.real_validation
        and any(node.precision.static for node in compilation.computing)
    ):
        return ". Its scales come from synthetic inputs, since --eval only scores: add --calib."
    if not (shares := node_noise(graph)):
        measure_sensitivity(
            graph, context.data, context.data.validation.spread(4), context.progress, traced=1, dynamic=True
        )
        shares = node_noise(graph)
    general = "-O2" if context.options.opt_level < 2 else "--calib" if context.data.synthetic else "--min-sqnr 20"
    if not any(shares.values()):
        return f". Try {general}, and --report FILE.html to see where it goes."
    worst = max(shares, key=shares.__getitem__)
    flags = " ".join(_flags(worst, compilation))
    blame = f"{worst.label} adds {shares[worst] / sum(shares.values()):.0%} of the noise"
    return f". {blame}: try {flags + ', or ' if flags else ''}{general}; --report FILE.html shows the rest."


def _flags(node: Node, compilation: Compilation) -> list[str]:
    """One `from:` covers a tail that has no weights; elsewhere the nodes around one scale are named."""
    downstream = reachable([node], lambda each: (reader for tensor in each.outputs for reader in tensor.consumers))
    if any(map(ops.is_heavy, downstream)):
        return raising_flags(sharing_its_scale(node)[:_MOST_FLAGS], compilation)
    return raising_flags([node], compilation, prefix="from:")
