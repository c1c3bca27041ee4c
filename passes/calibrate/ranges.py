"""The calibration run."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qcompiler.analysis.reuse import Tap
from qcompiler.analysis.size_dependence import is_dynamic_softmax
from qcompiler.analysis.statistics import observe
from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.ir.annotations import Channels, Range
from qcompiler.quantization.layer_ends import writes_to_int16
from qcompiler.quantization.scale_groups import fixed_qparams
from qcompiler.quantization.static_scales import require_ranges
from qcompiler.target.target import Context, Stage, graph_pass

_SAMPLES_WITHOUT_RANGES = 12  # channel means settle far sooner than extremes do
_SYNTHETIC_HEADROOM = 1.4  # photos drive a network harder than anything drawn


@graph_pass("calibrate", Stage.CALIBRATE, needed_by=lambda options: f"--target {options.target}", order=10)
def calibrate(graph: Graph, context: Context) -> None:
    """Stream the samples through the graph, and record ranges and the channels that weights read."""
    wanted, weighted, taps = _taps(graph, context, lambda node: node.precision)
    if not taps:
        return
    # What a selector keeps in float is tapped too, so that the statistics serve a compile with another selector.
    usual = context.target.scheme.precision
    *_, more = _taps(graph, context, lambda node: usual if node.locked and usual.static else node.precision)
    data = context.data
    if data.assumed:
        require_ranges(context)
        context.warn(
            f"the scales come from synthetic inputs ({str(data.assumed) or 'there are none'}). "
            "--calib with real samples gives a more accurate file, and a score for it."
        )
    samples = data.fit if wanted else data.fit.spread(_SAMPLES_WITHOUT_RANGES)
    listed: list[Tap] = [(t, axis) for each in (more, taps) for t, axes in each.items() for axis in axes]
    seen = observe(graph, list(dict.fromkeys(listed)), data, samples, context.progress)
    for node in weighted:
        channels = seen.get((node.inputs[0], ops.channel_axis(node)))
        node.channels = channels if channels and np.isfinite(channels.mean).all() else None
    for node in filter(writes_to_int16, weighted):
        channels = seen.get((node.output, ops.channel_axis(node)))
        node.written = channels if channels and np.isfinite(channels.mean).all() else None
    for tensor, source in wanted.items():
        if stats := seen.get((_tapped(source), taps[_tapped(source)][0])):
            found = _range(_through_sigmoid(stats) if source.made_by("Sigmoid") else stats)
            if taps[_tapped(source)][0] != 1 or not _same_channels(tensor, source):
                found = replace(found, by_channel=None)
            if fixed := fixed_qparams(tensor, context):
                found = replace(found, fixed_step=fixed.step)
            if source.producer and is_dynamic_softmax(source.producer):  # fewer terms would each be larger
                found = replace(found, high=max(found.high, float(source.producer.op == "Softmax")), by_channel=None)
            tensor.observed = _with_headroom(source, found) if data.synthetic else found


def _taps(
    graph: Graph, context: Context, precision: Callable[[Node], Precision]
) -> tuple[dict[Tensor, Tensor], list[Node], dict[Tensor, list[int | None]]]:
    """The tensors that need a range, with their stand-ins; the layers that need channel means; and the axes to tap."""
    interface = [t for t in (*graph.inputs, *graph.outputs) if t.storage is not None]
    parts = {part.tensor for t in interface if (scored := graph.scored.get(t.name)) for part in scored.parts}
    interface += [tensor for tensor in graph.values() if tensor.name in parts]
    tensors = [*interface, *(t for node in graph.nodes if precision(node).static for t in ops.data_tensors(node))]
    wanted = {t: _stand_in(t) for t in tensors if t.is_activation and t.pinned is None}
    corrected = context.target.scheme.precision.static and (wanted or not context.data.synthetic)
    layers = [node for node in graph.nodes if ops.has_weights(node) and node.inputs[1].pinned is None]
    weighted = [node for node in layers if corrected and precision(node) is not Precision.FLOAT]
    taps: dict[Tensor, list[int | None]] = {}
    for node in weighted:
        taps.setdefault(node.inputs[0], []).append(ops.channel_axis(node))
    for node in filter(writes_to_int16, weighted):
        taps.setdefault(node.output, []).append(ops.channel_axis(node))
    ranks = {4, *(node.output.rank for node in weighted if ops.channel_axis(node) == 1)}
    for tensor in map(_tapped, wanted.values()):
        taps.setdefault(tensor, [1 if _has_channels(tensor, ranks) else None])
    return wanted, weighted, taps


def _tapped(tensor: Tensor) -> Tensor:
    """A Sigmoid's range follows from its input's. That spares a third of the taps of a network of SiLUs."""
    return sigmoid.inputs[0] if (sigmoid := tensor.made_by("Sigmoid")) else tensor


def _through_sigmoid(seen: Channels) -> Channels:
    return Channels(*(0.5 + 0.5 * np.tanh(each.astype(np.float64) / 2) for each in (seen.low, seen.high, seen.mean)))


def _range(seen: Channels) -> Range:
    if not np.isfinite(seen.mean).all():
        return Range(-math.inf, math.inf)
    return Range(float(seen.low.min()), float(seen.high.max()), (seen.low, seen.high))


def _has_channels(tensor: Tensor, ranks: set[int]) -> bool:
    return tensor.shape is not None and tensor.rank in ranks and isinstance(tensor.dims[1], int)


def _same_channels(tensor: Tensor, stand_in: Tensor) -> bool:
    while tensor is not stand_in and (reader := tensor.sole_consumer) and reader.op in ops.CLAMPS:
        tensor = reader.output
    return tensor is stand_in or (tensor.made_by("Pad") is not None and tensor.inputs[0].inputs[0] is stand_in)


def _stand_in(tensor: Tensor) -> Tensor:
    """The tensor whose range is also this one's: after a clamp that alone reads it, or before a rearrangement."""
    while (reader := tensor.sole_consumer) and reader.op in ops.CLAMPS and reader.inputs[0] is tensor:
        if ops.clamp_bounds(reader) is None:
            break
        tensor = reader.output
    while (node := tensor.producer) and (node.op in ops.REARRANGEMENTS or node.marks.get("_saturating")):
        if node.inputs[0].value is not None:
            break
        tensor = node.inputs[0]
    return tensor


def _with_headroom(tensor: Tensor, found: Range) -> Range:
    if tensor.producer is None or tensor.made_by(*ops.BOUNDED):
        return found
    low, high = ops.clamp_bounds(tensor.inputs[0]) or (-math.inf, math.inf)
    wide = min(found.low, found.low * _SYNTHETIC_HEADROOM), max(found.high, found.high * _SYNTHETIC_HEADROOM)
    return Range(max(low, wide[0]), min(high, wide[1]))
