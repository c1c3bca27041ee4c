from collections.abc import Iterator, Mapping

import numpy as np

from qcompiler.analysis.extremes import finite_ranges
from qcompiler.ir import Graph, Tensor, ops
from qcompiler.ir.annotations import Range
from qcompiler.rewrites.rescaling import LARGEST, LEAST_NORMAL, Rescaling
from qcompiler.support.errors import CompileError, UsageError, by_cause, listing
from qcompiler.target.target import Context, Stage, graph_pass

_LARGEST_WHOLE = 2048  # float16 holds every integer up to this


@graph_pass("fit-half", Stage.LEGALIZE)
def fit_half(graph: Graph, context: Context) -> None:
    """Rescale the tensors that would overflow or vanish in float16. Refuse those that cannot be, or that pass int32."""
    data = context.data
    watched = [t for t in graph.values() if t.is_activation or (t.value is None and t.dtype.itemsize == 8)]
    try:
        ranges = finite_ranges(graph, watched, data)
    except UsageError:
        if not data.synthetic:
            raise
        context.warn("float16's range was not checked, as the model rejects synthetic inputs: add --calib")
        ranges = dict.fromkeys(watched, Range(-1.0, 1.0))
    causes = list(_inexact_integers(graph, ranges))
    rescaling = Rescaling(graph, ranges, data.guessed)
    rescaling.run()
    fixed = {tensor: "the input" for tensor in graph.inputs if tensor.is_float}
    fixed |= {tensor: node.label for tensor, node in rescaling.stuck.items() if tensor not in fixed}
    for tensor, label in fixed.items():
        peak = rescaling.peak(tensor)
        if peak > LARGEST:
            causes.append((label, f"'{tensor.name}' reaches {peak:.3g}, and float16 ends at {LARGEST:,.0f}"))
        elif 0 < peak < LEAST_NORMAL and tensor.is_graph_io and not data.guessed:
            context.warn(f"'{tensor.name}' stays under {peak:.2g}, where float16 has few digits and some GPUs give 0")
    for tensor, node in rescaling.faint.items() if not data.guessed else ():
        context.warn(f"{node.label} reads '{tensor.name}', whose least values some GPUs take for 0 in float16")
    if causes:
        _refuse(causes, context)
    if labels := dict.fromkeys(node.label for node in rescaling.rescaled):
        context.notes.append(f"rescaled to fit float16: {listing(labels)}")
    if data.synthetic:
        context.notes.append("float16's range was checked on synthetic inputs; --calib checks it on real ones")


def _inexact_integers(graph: Graph, ranges: Mapping[Tensor, Range]) -> Iterator[tuple[str, str]]:
    for node in graph.nodes:
        counts = node.fragile == ops.ON_INTEGERS or (node.op == "Cast" and node.output.dtype.kind in "iu")
        for tensor in node.tensors:
            peak = ranges[tensor].peak if tensor in ranges else 0.0
            if not tensor.is_float and peak >= np.iinfo(np.int32).max:
                yield node.label, f"'{tensor.name}' reaches {peak:.3g}, which int32 does not hold"
            elif tensor.is_float and counts and peak > _LARGEST_WHOLE:
                yield node.label, f"'{tensor.name}' counts to {peak:,.0f}, and float16 only to {_LARGEST_WHOLE:,}"


def _refuse(causes: list[tuple[str, str]], context: Context) -> None:
    """Guessed inputs may be far from the real ones, so they only warn."""
    text = f"some values do not fit the types of {context.target.name}"
    if context.data.guessed:
        context.warn(f"on synthetic inputs, {text}: {listing(f'{label}: {why}' for label, why in causes)}")
        return
    raise CompileError(
        f"{text}:{by_cause(causes)}\nTry --outputs to cut the graph before them, or --target tflite-fp16 on the CPU."
    )
