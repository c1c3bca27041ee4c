"""Keeping an op on the CPU where HTP would take it and get it wrong.

A file cannot say where an op should run. But HTP takes no dynamic shape, and a Compress that keeps every row makes one.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qcompiler.backend import (
    Builder,
    CompileError,
    Context,
    Graph,
    Node,
    Precision,
    Replacement,
    Stage,
    Tensor,
    graph_pass,
    rewrite,
)
from qcompiler.backends.qdq.peaks import LARGEST_HALF, LEAST_HALF, measure_peaks, real_tensors
from qcompiler.backends.qdq.qnn.kernels import KERNELS, MISHANDLED, RESHAPES, is_dynamic, why_on_cpu

_LARGEST_WHOLE = 2.0**11
_LEAST_APPROXIMATED = 2.0**-5
_APPROXIMATED = ("Atan", "Elu", "HardSwish", "Sin")  # to about 1e-4, however small the input
_IN_FLOAT16_ANYWAY = ("InstanceNormalization", "LayerNormalization")


@graph_pass("keep-on-cpu", Stage.EXPORT, needed_by=lambda options: "HTP")
def keep_on_cpu(graph: Graph, context: Context) -> None:
    """Keep from HTP the ops that it mishandles, and those whose values its float16 and int32 cannot hold."""
    static = [node for node in graph.nodes if node.op != "Convert" and not any(map(is_dynamic, node.tensors))]
    watched = {node: _at_risk(node) for node in static if not why_on_cpu(node)}
    peaks = measure_peaks(graph, (tensor for tensors in watched.values() for tensor in tensors), context)
    reasons = {node: _misfit(node, watched[node], peaks) if node in watched else _mishandled(node) for node in static}
    kept = {node: reason for node, reason in reasons.items() if reason}
    if stuck := [f"\n  {node.label}: {kept[node]}" for node in watched if node in kept and not _handle(node)]:
        raise CompileError(
            f"HTP would get some nodes wrong, and an op on scalars cannot be kept from it:{''.join(stuck)}\n"
            "Try --keep-int16 on them, or --outputs to cut the graph before them."
        )
    rewrite(graph, lambda b, node: _hidden(b, node, kept[node]) if node in kept else None, bodies=False)
    graph.nodes = [each for node in graph.nodes for each in (*_wait_for_captures(Builder(graph, node), node), node)]


def why_kept(node: Node) -> str | None:
    """The reason that a Compress which this pass added stands for."""
    return node.reason if node.op == "Compress" and node.origin.op != "Compress" else None


def _mishandled(node: Node) -> str | None:
    """The provider does not refuse every form that it cannot run."""
    known = node.op in KERNELS.keys() | MISHANDLED and not (node.op in RESHAPES and node.output.is_float)
    return why_on_cpu(node) if known and not node.precision.static else None


def _at_risk(node: Node) -> list[Tensor]:
    if node.precision.static:
        return node.inputs[:1] if node.op in _IN_FLOAT16_ANYWAY else []
    wide = [tensor for tensor in node.tensors if tensor.dtype == np.int64 and tensor.value is None]
    return [*real_tensors(node), *wide]


def _misfit(node: Node, tensors: Sequence[Tensor], peaks: Mapping[Tensor, float]) -> str | None:
    if node.op == "TopK" and not node.output.is_float:
        return "HTP's TopK puts equal integers in another order"
    most = _LARGEST_WHOLE if node.op == "Cast" and node.output.dtype.kind in "iu" else LARGEST_HALF
    least = 0 if node.precision.static else _LEAST_APPROXIMATED if node.op in _APPROXIMATED else LEAST_HALF
    for tensor in tensors:
        peak = peaks[tensor]
        if not tensor.is_float and peak > np.iinfo(np.int32).max:
            return f"'{tensor.name}' reaches {peak:.3g}, and HTP's integers have 32 bits"
        if tensor.is_float and peak > most:
            return f"'{tensor.name}' reaches {peak:.3g}, too much for HTP's float16"
        if tensor.is_float and 0 < peak < least and tensor.value is None and _handle(node):
            return f"'{tensor.name}' stays under {peak:.2g}, too little for HTP's float16"
    return None


def _handle(node: Node) -> Tensor | None:
    """An operand that a Compress can be put on."""
    return next((t for t in node.inputs if t.name and t.value is None and t.rank and t.dims[0]), None)


def _all_rows(b: Builder, tensor: Tensor) -> Tensor:
    return b.Compress(tensor, np.ones(tensor.extent(0), np.bool_), axis=0)


def _hidden(b: Builder, node: Node, reason: str) -> Replacement:
    if (handle := _handle(node)) is None:
        return None
    rows = _all_rows(b, handle)
    # The provider takes a GRU of a dynamic shape, and then fails. It declines one that clips, even at no value.
    attrs = {"clip": float(np.finfo(np.float32).max), **node.attrs} if node.op == "GRU" else node.attrs
    results = b.op(node.op, [rows if t is handle else t for t in node.operands], attrs, len(node.outputs))
    results = [b.reshape(result, old.static_shape) for result, old in zip(results, node.outputs)]
    for part in b.nodes:
        part.precision, part.reason, part.origins = Precision.FLOAT, reason, (node.origin,)
    return results


def _wait_for_captures(b: Builder, node: Node) -> list[Node]:
    """The provider overlooks what a body captures, and would join the ops before and after it in one partition.

    So it captures a copy that the CPU makes, on which its condition or trip count depends. Returns the new nodes.
    """
    computed = [t for t in node.captured if t.producer and t.is_static and t.rank and t.dims[0]]
    for tensor in computed if node.op in ("If", "Loop") and node.input(0) else ():
        rows = _all_rows(b, tensor)
        copy, size, first = b.reshape(rows, tensor.static_shape), b.Size(rows), node.inputs[0]
        node.inputs = [copy if each is tensor else each for each in node.inputs]
        node.inputs[0] = b.And(first, b.Greater(size, -1)) if node.op == "If" else b.Add(first, b.Min(size, 0))
    for part in b.nodes:
        part.reason = f"HTP has no {node.op}"
    return b.nodes
