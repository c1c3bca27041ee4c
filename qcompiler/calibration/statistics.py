"""Ranges and channel statistics, reduced inside ONNX Runtime as samples stream through it."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler._errors import UsageError, first_line
from qcompiler.calibration.ports import Feeds
from qcompiler.calibration.reuse import Tap, reusable
from qcompiler.ir import Array, Graph, Node, Tensor
from qcompiler.ir.annotations import Channels
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import probe_copy, stored
from qcompiler.ir.rewriting import insert
from qcompiler.ir.sessions import RUNTIME_ERRORS

_MOST_LANES = 4
_LARGE = 1 << 23  # elements of one activation


def stream(session: Any, graph: Graph, samples: Iterable[Feeds], lanes: int = 1) -> Iterator[list[Array]]:
    """The session's outputs for each sample, in order, with `lanes` samples running at once."""

    def run(index: int, feeds: Feeds) -> list[Array]:
        try:
            return list(session.run(None, stored(graph, feeds)))
        except RUNTIME_ERRORS as error:
            if "Failed to allocate" in str(error) or "bad_alloc" in str(error):
                raise MemoryError from error
            raise UsageError(
                f"the model does not run on calibration sample {index}: {first_line(error)}\n"
                "Give --calib data that the model takes, or fix the inputs with --shape, --input-range or --set-input."
            ) from None

    if lanes == 1:
        yield from itertools.starmap(run, enumerate(samples))
        return
    with ThreadPoolExecutor(lanes) as pool:
        running: deque[Future[list[Array]]] = deque()
        for index, feeds in enumerate(samples):
            running.append(pool.submit(run, index, feeds))
            if len(running) > lanes:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@dataclass
class _Running:
    low: Array
    high: Array
    total: Array
    count: int = 1


def _with_reductions(graph: Graph, taps: Sequence[Tap]) -> tuple[Graph, list[Tensor]]:
    """A copy of the graph, and in it the lows, the highs and the means of each tap in turn."""
    b, twins = probe_copy(graph)
    outputs = []
    after: dict[Node, list[Node]] = {}
    for tensor, axis in taps:
        x = twins[tensor]
        axes = None if axis is None else np.array([other for other in range(x.rank) if other != axis], np.int64)
        only_channels = axes is not None and not axes.size
        for op in ("ReduceMin", "ReduceMax", "ReduceMean"):
            outputs.append(b.Identity(x) if only_channels else b.op(op, [x, axes], {"keepdims": 0})[0])
        after.setdefault(x.producer or b.graph.nodes[0], []).extend(b.nodes)
        b.nodes = []
    insert(b.graph, {}, after)
    return b.graph, outputs


@reusable
def observe(graph: Graph, taps: Sequence[Tap], samples: Iterable[Feeds]) -> dict[Tap, Channels]:
    """Statistics of each tap that was ever non-empty. A NaN or an infinity shows in the mean."""
    probe, outputs = _with_reductions(graph, taps)
    running: dict[Tap, _Running] = {}
    # Samples side by side keep cores busier than threads within small ops do, but each holds its own activations.
    cores = os.cpu_count() or 1
    lanes = min(cores, _MOST_LANES) if max(t.typical_size for t in graph.values() if t.value is None) < _LARGE else 1
    for results in stream(export(probe, outputs).session(threads=cores // lanes), graph, samples, lanes):
        for tap, low, high, mean in zip(taps, results[::3], results[1::3], results[2::3]):
            if not low.size or (low > high).any():  # an empty tensor reduces to +inf, -inf
                continue
            if (seen := running.get(tap)) is None:
                running[tap] = _Running(low, high, mean.astype(np.float64))
                continue
            seen.low, seen.high, seen.count = np.minimum(seen.low, low), np.maximum(seen.high, high), seen.count + 1
            with np.errstate(invalid="ignore"):
                seen.total = seen.total + mean
    return {tap: Channels(seen.low, seen.high, seen.total / seen.count) for tap, seen in running.items()}
