"""The float graph, which answers for any sample."""

from collections.abc import Sequence

import numpy as np

from qcompiler.analysis.output_weights import OutputWeights
from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import stored
from qcompiler.target.target import Context
from qcompiler.tuning.pictures import varied

_WEIGHED = 16  # samples, to see what varies in the outputs


class Teacher:
    def __init__(self, graph: Graph, context: Context, samples: Samples) -> None:
        self.graph, self.context, self.samples = graph, context, samples
        self.tensors, self.rng = {tensor.name: tensor for tensor in graph.values()}, np.random.default_rng(0)
        self._asked: Sequence[str] = ()
        stakes = context.exam.stakes if context.exam and context.exam.trusted else None
        self.weights = OutputWeights(graph, map(self.outputs, samples.spread(_WEIGHED)), False, stakes)

    def draw(self) -> Feeds:
        """A sample, as the source takes it."""
        first, second = (self.samples.loaders[index]() for index in self.rng.integers(0, len(self.samples), 2))
        return varied(first, second, self.context.data.model_inputs, self.rng)

    def feeds(self, sample: Feeds) -> Feeds:
        return stored(self.graph, self.context.data.adapt(sample))

    def outputs(self, sample: Feeds) -> Feeds:
        return self.values([tensor.name for tensor in self.graph.outputs], sample)

    def values(self, names: Sequence[str], sample: Feeds) -> Feeds:
        if names != self._asked:
            wanted = [self.tensors[name] for name in names]
            self._asked, self._session = names, export(self.graph, wanted).session(threads=0)
        return dict(zip(names, self._session.run(None, self.feeds(sample))))
