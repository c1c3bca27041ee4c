"""The analyses that passes can ask the pass manager for."""

from dataclasses import dataclass

from qcompiler.analysis.sensitivity import measure_sensitivity
from qcompiler.ir import Graph
from qcompiler.target.target import Analysis, Context


@dataclass(frozen=True)
class Sensitivities:
    """A histogram of each quantized tensor, and how much its errors move the outputs: `Tensor.sensitivity`."""

    samples: int
    traced: int  # of those, how many are also run backward
    dynamic: bool = False  # it also covers layers that have no static scales

    def compute(self, graph: Graph, context: Context) -> None:
        samples = context.data.fit.spread(self.samples)
        stakes = context.exam.stakes if context.exam and context.exam.trusted and not context.data.synthetic else None
        measure_sensitivity(graph, context.data, samples, context.progress, self.traced, self.dynamic, stakes)

    def drop(self, graph: Graph) -> None:
        for tensor in graph.values():
            tensor.sensitivity = None

    def serves(self, wanted: Analysis) -> bool:
        if not isinstance(wanted, Sensitivities):
            return False
        return self.samples >= wanted.samples and self.traced >= wanted.traced and self.dynamic >= wanted.dynamic


HISTOGRAMS = Sensitivities(samples=128, traced=0)
ROUGH_SENSITIVITIES = Sensitivities(samples=8, traced=8)
SENSITIVITIES = Sensitivities(samples=128, traced=16)
