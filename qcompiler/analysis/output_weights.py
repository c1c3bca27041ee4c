"""How much an error in each element of the outputs counts.

Each kind of column is scaled by the power of what varies in it. Where a task says what is at stake in each element,
half of that output's weight goes by the stakes.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph
from qcompiler.ir.scored import Scored
from qcompiler.scoring.variation import Baseline, Moments

Stakes = Callable[[Feeds, Feeds], Feeds]  # from outputs and inputs, a factor on the error of each output element


@dataclass(frozen=True)
class Weighting:
    """The squares of an output's errors, as `view` sees them and times `factors`, add to the noise."""

    view: Scored
    factors: Array


class OutputWeights:
    """`outputs` are the float graph's on a few samples."""

    def __init__(self, graph: Graph, outputs: Iterable[Feeds], guessed: bool, stakes: Stakes | None) -> None:
        scored = [graph.scored[t.name] for t in graph.outputs if t.is_float and t.name in graph.scored]
        views = [view for each in scored for view in replace(each, trusts_variation=not guessed).views]
        moments, runs, self._stakes = {view: Moments(view) for view in views}, 0, stakes
        for values in outputs:
            runs += 1
            for view in views:
                moments[view].add(values[view.name])
        self._amplitudes = {view: np.zeros(len(view.owners), np.float32) for view in views}
        for view, amplitudes in self._amplitudes.items():
            baseline = Baseline.of(moments[view])
            energy, sharing = moments[view].energy_about(baseline.centres), len(graph.scored[view.name].views)
            for columns in baseline.kinds:
                total = energy[columns].sum() / runs * sharing
                amplitudes[columns] = total**-0.5 if total > 1e-30 else 0

    def on(self, outputs: Feeds, inputs: Feeds | None = None) -> Iterator[Weighting]:
        """For one sample. Stakes need its `inputs`, as the source takes them."""
        stakes = self._stakes(outputs, inputs) if self._stakes and inputs else {}
        for view, amplitudes in self._amplitudes.items():
            half = np.float32(0.5**0.5 if view.name in stakes else 1)
            yield Weighting(view, amplitudes[view.labels] * half)
            if view.name in stakes and not view.centre_rows:
                factors = np.nan_to_num(np.asarray(stakes[view.name], np.float32), posinf=0, neginf=0)
                yield Weighting(view, factors * half)
