"""The analyses that passes can ask the pass manager for."""

from collections.abc import Sequence
from dataclasses import dataclass

from qcompiler.analysis.covariances import weighted_covariances
from qcompiler.analysis.sensitivity import measure_sensitivity
from qcompiler.ir import Graph, Node, Precision
from qcompiler.target.target import Analysis, Context

_MOST_DYNAMIC_WEIGHTS = 5e7  # past this, a transformer's layers take minutes and gain little


@dataclass(frozen=True)
class Sensitivities:
    """A histogram of each quantized tensor, and how much its errors move the outputs: `Tensor.sensitivity`."""

    samples: int
    traced: int  # of those, how many are also run backward
    dynamic: bool = False  # it also covers layers that have no static scales

    def compute(self, graph: Graph, context: Context, layers: Sequence[Node] = ()) -> None:
        data, samples = context.data, context.data.fit.spread(self.samples)
        measure_sensitivity(graph, data, samples, context.progress, self.traced, self.dynamic, context.exam, layers)

    def drop(self, graph: Graph) -> None:
        for tensor in graph.values():
            tensor.sensitivity = None

    def serves(self, wanted: Analysis) -> bool:
        if not isinstance(wanted, Sensitivities):
            return False
        return self.samples >= wanted.samples and self.traced >= wanted.traced and self.dynamic >= wanted.dynamic


HISTOGRAMS = Sensitivities(samples=128, traced=0)
ROUGH_SENSITIVITIES = Sensitivities(samples=12, traced=4)
SENSITIVITIES = Sensitivities(samples=128, traced=8)


@dataclass(frozen=True)
class Covariances:
    """Of the inputs of the layers whose rounding can be compensated: `Node.covariance`.

    Where every patch counts alike, the same runs give SENSITIVITIES.
    """

    weighted: bool = False  # by each patch's effect, as they always are where most layers are dynamic

    def compute(self, graph: Graph, context: Context) -> None:
        if not (layers := _compensable(graph, context)):
            return
        if self.weighted or 2 * sum(not node.precision.static for node in layers) > len(layers):
            for node, covariance in weighted_covariances(graph, context.data, layers, context.progress).items():
                node.covariance = covariance
            return
        SENSITIVITIES.drop(graph)
        SENSITIVITIES.compute(graph, context, layers)
        others = (each for each in graph.analyses if not isinstance(each, Sensitivities))
        graph.analyses = frozenset([*others, SENSITIVITIES])

    def drop(self, graph: Graph) -> None:
        for node in graph.nodes:
            node.covariance = None

    def serves(self, wanted: Analysis) -> bool:
        return wanted == self


def _compensable(graph: Graph, context: Context) -> list[Node]:
    if context.data.synthetic and any(each.channel_axis is None for each in context.data.model_inputs):
        return []  # only drawn images are correlated much as real ones are
    layers = [node for node in graph.nodes if node.channels and node.op != "ConvTranspose"]
    dynamic = sum(node.inputs[1].typical_size for node in layers if node.precision is Precision.DYNAMIC)
    affordable = dynamic <= _MOST_DYNAMIC_WEIGHTS
    return [node for node in layers if node.precision.static or (affordable and node.precision is Precision.DYNAMIC)]
