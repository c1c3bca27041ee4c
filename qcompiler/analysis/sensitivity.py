"""Annotating tensors with histograms weighted by their effect on the outputs."""

from qcompiler.analysis.gradients import Tracer
from qcompiler.analysis.histograms import Histogram
from qcompiler.analysis.noise import step_of
from qcompiler.analysis.output_weights import Stakes
from qcompiler.data.dataset import Dataset
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph, Precision, ops
from qcompiler.support.progress import Progress

_FEWEST_WEIGHED = 4  # samples, to see what varies in the outputs
_TRACED_ELEMENTS = 2e8  # large models trace fewer samples backward


def measure_sensitivity(
    graph: Graph,
    data: Dataset,
    samples: Samples,
    progress: Progress,
    traced: int,
    dynamic: bool = False,
    stakes: Stakes | None = None,
) -> None:
    """Of the samples, `traced` are also run backward. With `dynamic`, dynamically quantized layers are covered too."""
    nodes = [node for node in graph.nodes if node.precision.static or (dynamic and node.precision is Precision.DYNAMIC)]
    wanted = [t for node in nodes for t in ops.data_tensors(node) if t.is_activation and not t.pinned]
    if not wanted:
        return
    histograms = {t: Histogram(-1 if any(n.op == "Linear" for n in t.neighbours) else 1, step_of(t)) for t in wanted}
    tracer = Tracer(graph, data.guessed, stakes)
    affordable = max(int(_TRACED_ELEMENTS / max(sum(tensor.typical_size for tensor in tracer.tensors), 1)), 4)
    few, rest = samples.split(min(traced, affordable))
    if traced:
        tracer.weigh_outputs(data.feeds(few if len(few) >= _FEWEST_WEIGHED else samples.spread(_FEWEST_WEIGHED)))
    for values, inputs in zip(tracer.forward(progress.track("sensitivity", data.feeds(few), len(few))), few):
        unreached = dict(histograms)
        for tensor, gradient in tracer.backward(values, inputs):
            if tensor in histograms:
                unreached.pop(tensor).add(values[tensor], gradient)
        for tensor, histogram in unreached.items():
            histogram.add(values[tensor])
    for values in tracer.forward(progress.track("histograms", data.feeds(rest), len(rest))):
        for tensor, histogram in histograms.items():
            histogram.add(values[tensor])
    for tensor, histogram in histograms.items():
        tensor.sensitivity = histogram.summary()
