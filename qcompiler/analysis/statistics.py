"""Ranges and channel statistics, reduced inside ONNX Runtime as samples stream through it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from qcompiler.analysis.reuse import Tap, kept_statistics
from qcompiler.data.dataset import Dataset
from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Array, Builder, Graph, Node, Tensor, ops
from qcompiler.ir.annotations import Channels
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import probe_copy, stored, working_bytes
from qcompiler.ir.rewriting import insert
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.support.errors import UsageError, first_line
from qcompiler.support.parallel import lanes_for, side_by_side, threads_for
from qcompiler.support.progress import Progress


def run_sample(session: Any, graph: Graph, index: int, feeds: Feeds) -> list[Array]:
    try:
        return list(session.run(None, stored(graph, feeds)))
    except RUNTIME_ERRORS as error:
        if "Failed to allocate" in str(error) or "bad_alloc" in str(error):
            raise MemoryError from error
        raise UsageError(
            f"the model does not run on calibration sample {index}: {first_line(error)}\n"
            "Give --calib data that the model takes, or fix the inputs with --shape, --input-range or --set-input."
        ) from None


def _with_reductions(graph: Graph, taps: Sequence[Tap]) -> tuple[Graph, list[Tensor]]:
    """A copy of the graph, and in it the lows, the highs and the means of each tap in turn."""
    b, twins = probe_copy(graph)
    outputs = []
    after: dict[Node, list[Node]] = {}
    for tensor, axis in taps:
        outputs += _reductions(b, twins[tensor], axis)
        after.setdefault(twins[tensor].producer or b.graph.nodes[0], []).extend(b.nodes)
        b.nodes = []
    insert(b.graph, {}, after)
    return b.graph, outputs


def _reductions(b: Builder, x: Tensor, axis: int | None) -> list[Tensor]:
    def added(op: str, *inputs: Tensor, **attrs: int) -> Tensor:  # nothing reads its shape, so none is inferred
        b.nodes.append(Node(op, op, inputs, [Tensor(op)], attrs))
        return b.nodes[-1].output

    if axis is not None and x.rank == 1:
        return [added("Identity", x)] * 3
    bounds = ops.clamp_bounds(x.inputs[0]) if x.inputs else None
    if bounds and bounds[0] == 0 and axis == 1 and x.is_static and x.rank == 4 and x.dims[0] == 1 and x.typical_size:
        # Every range holds zero anyway, and pools read ONNX Runtime's blocked layout without a copy.
        return [b.const(np.zeros(x.extent(1))), added("GlobalMaxPool", x), added("GlobalAveragePool", x)]
    axes = [] if axis is None else [b.const([other for other in range(x.rank) if other != axis])]
    return [added(op, x, *axes, keepdims=0) for op in ("ReduceMin", "ReduceMax", "ReduceMean")]


def observe(
    graph: Graph, taps: Sequence[Tap], data: Dataset, samples: Samples, progress: Progress | None = None
) -> dict[Tap, Channels]:
    """Statistics of each tap that was ever non-empty. A NaN or an infinity shows in the mean."""
    feeds = (progress or Progress()).track("calibrate", data.feeds(samples), len(samples))
    return kept_statistics(graph, taps, data, samples, partial(_observe, graph, taps, feeds))


def _observe(graph: Graph, taps: Sequence[Tap], samples: Iterable[Feeds]) -> dict[Tap, Channels]:
    (probe, outputs), held = _with_reductions(graph, taps), working_bytes(graph)
    run = partial(run_sample, export(probe, outputs).session(threads=threads_for(held)), graph)
    lows, highs, totals, counts, sizes = np.float32(np.inf), np.float32(-np.inf), np.zeros(1), np.zeros(1), [0]
    for results in side_by_side(run, enumerate(samples), lanes_for(held)):
        low, high, mean = (np.concatenate(results[kind::3], axis=None) for kind in range(3))
        filled, sizes = ~(low > high), [each.size for each in results[::3]]  # an empty tensor reduces to +inf, -inf
        with np.errstate(invalid="ignore"):
            lows, highs = np.minimum(lows, low), np.maximum(highs, high)
            totals, counts = totals + np.where(filled, mean, 0), counts + filled
    joined = (lows, highs, totals / np.maximum(counts, 1), counts)
    by_tap = zip(taps, *(np.split(np.atleast_1d(each), np.cumsum(sizes)[:-1]) for each in joined))
    return {tap: Channels(low, high, mean) for tap, low, high, mean, count in by_tap if count.any()}
