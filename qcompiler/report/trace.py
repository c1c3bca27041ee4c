"""Following noise along the graph: the float graph and the quantized one, run side by side on ONNX Runtime."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph, Quant, Tensor, ops
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import stored
from qcompiler.ir.scored import Scored
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.report.compilation import Compilation
from qcompiler.report.histogram import Histogram
from qcompiler.scoring.sqnr import Tally


@dataclass
class Trace:
    """One tensor of the quantized graph, against its counterpart in the float graph."""

    reference: Tensor
    bounds: tuple[float, float] | None  # what lies outside counts as the nearer end
    tally: Tally
    histogram: Histogram = field(default_factory=Histogram)

    @property
    def sqnr_db(self) -> float:
        return min(part.sqnr_db for part in self.tally.parts())

    def add(self, expected: Array, actual: Array) -> None:
        if self.bounds:
            expected, actual = expected.clip(*self.bounds), actual.clip(*self.bounds)
        self.tally.add(expected, actual)
        self.histogram.add(expected)


def trace_tensors(compilation: Compilation) -> dict[str, Trace]:
    """By the name of each activation outside If and Loop bodies. Empty if the graph rejects the samples."""
    planned, quantized = compilation.planned, compilation.quantized
    floats, scored = {tensor.name: tensor for tensor in planned.values()}, planned.scored
    traces = {
        tensor: Trace(
            reference,
            _bounds(reference, tensor.quant),
            Tally(scored.get(reference.name) or Scored.whole(tensor.name)),
        )
        for tensor in quantized.values()
        if tensor.is_activation and (reference := _counterpart(tensor, floats))
    }
    if not traces:
        return {}
    references = list(dict.fromkeys(trace.reference for trace in traces.values()))
    runs = (_run(planned, references, compilation.samples), _run(quantized, list(traces), compilation.samples))
    try:
        for expected, actual in zip(*runs):
            for tensor, trace in traces.items():
                trace.add(expected[trace.reference], actual.pop(tensor))
            expected.clear()  # or two samples' activations would be held at once
    except RUNTIME_ERRORS:
        return {}
    return {tensor.name: trace for tensor, trace in traces.items()}


def trace_of(tensor: Tensor, traces: Mapping[str, Trace]) -> Trace | None:
    """For a tensor of the finished graph. One that layout added holds the values of the one that it rearranges."""
    while tensor.traced_as not in traces and (node := tensor.made_by(*ops.REARRANGEMENTS)):
        tensor = node.inputs[0]
    return traces.get(tensor.traced_as)


def _run(graph: Graph, tensors: Sequence[Tensor], samples: Sequence[Feeds]) -> Iterator[dict[Tensor, Array]]:
    session = export(graph, tensors).session(optimize=False)  # with every tensor an output, nothing could be fused
    for feeds in samples:
        yield dict(zip(tensors, session.run(None, stored(graph, feeds))))


def _counterpart(tensor: Tensor, floats: dict[str, Tensor]) -> Tensor | None:
    """Conversions add tensors with new names: after the one that they convert, or before a graph's output."""
    while tensor.name not in floats:
        converted = (node.output for node in tensor.consumers if node.op == "Convert")
        if output := next((twin for twin in converted if twin.exported), None):
            return floats.get(output.name)
        if (conversion := tensor.made_by("Convert")) is None:
            return None
        tensor = conversion.inputs[0]
    return floats[tensor.name]


def _bounds(tensor: Tensor, qparams: Quant | None) -> tuple[float, float] | None:
    """A scale leaves out the values that a clamp or a saturating op cannot tell apart, and loses nothing by it."""
    reader = tensor.sole_consumer
    if reader and reader.inputs[0] is tensor and (clamp := ops.clamp_bounds(reader)):
        return clamp
    if tensor.telling and qparams:
        return min(tensor.telling[0], qparams.bounds[0]), max(tensor.telling[1], qparams.bounds[1])
    return None
