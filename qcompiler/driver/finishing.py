"""The passes after calibration, and validation. A remedy runs them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from qcompiler.driver.inspection import Inspector
from qcompiler.driver.pass_manager import Run, run_passes, split_after, trial, with_runs
from qcompiler.driver.searches.goals import reach_goals
from qcompiler.driver.searches.raises import undo_idle_raises
from qcompiler.driver.selection import GOALS, is_chosen
from qcompiler.driver.signatures import emit_signatures, signatures_of
from qcompiler.ir import Graph
from qcompiler.passes.guard.guard import guard
from qcompiler.report.compilation import Compilation
from qcompiler.runtime.artifact import Artifact
from qcompiler.scoring.probes import without_probes
from qcompiler.support.heap import return_free_memory
from qcompiler.target.target import Context, Pass, Stage
from qcompiler.validation.validate import validate


def can_rescue(passes: Sequence[Pass]) -> bool:
    return any(step.name == guard.name for step in passes)


@dataclass(frozen=True)
class Finisher:
    passes: Sequence[Pass]
    inspector: Inspector

    @property
    def finishing(self) -> list[Pass]:
        """Those that quantize a float graph whose precisions are settled."""
        return split_after(Stage.GUARD, self.passes)[1]

    def from_calibrated(self, graph: Graph, context: Context) -> Compilation:
        planning, finishing = split_after(Stage.GUARD, self.passes)
        for position, step in enumerate(planning):
            before, notes = {node: (node.precision, node.reason) for node in graph.nodes}, len(context.notes)
            run_passes(graph, [step], context, self.inspector.after_pass)
            if step.name == guard.name and any(node.precision is not before[node][0] for node in graph.nodes):
                with self.inspector.timed("weigh-raises"):
                    if undo_idle_raises(graph, before, [*planning[position + 1 :], *finishing], context):
                        del context.notes[notes:]
        if context.target.quantizes and is_chosen(GOALS, context.options):
            with self.inspector.timed(GOALS.name):
                reach_goals(graph, finishing, context)
        return self.from_planned(graph, context)

    def from_planned(self, graph: Graph, context: Context) -> Compilation:
        """Quantize the graph, write the file and validate that."""
        inspector, planned = self.inspector, graph.copy()
        quantizing, arranging = split_after(Stage.WEIGHTS, self.finishing)
        run_passes(graph, quantizing, context, inspector.after_pass)
        for tensor in graph.values():
            tensor.traced_as = tensor.name
        quantized = graph.copy()
        run_passes(graph, arranging, context, inspector.after_pass)
        with inspector.timed("emit"):
            artifact, signatures = self._emit(quantized, graph, context)
        return_free_memory()
        with inspector.timed("verify"):
            validation, context = validate(artifact, graph, planned, context)
        times, rescuable = inspector.times, can_rescue(self.passes)
        return Compilation(planned, quantized, graph, artifact, validation, context, times, rescuable, signatures)

    def size_of(self, planned: Graph, context: Context) -> int:
        """Of the file that a graph would give."""
        quantizing, arranging = split_after(Stage.WEIGHTS, self.finishing)
        quantized = trial(planned, quantizing, context)
        return self._emit(quantized, trial(quantized, arranging, context), context)[0].size

    def _emit(self, quantized: Graph, arranged: Graph, context: Context) -> tuple[Artifact, dict[str, Graph]]:
        if signatures := signatures_of(quantized, split_after(Stage.WEIGHTS, self.finishing)[1], context):
            return emit_signatures(signatures, context), signatures
        return context.target.emit(without_probes(arranged), context), {}

    def with_changed(self, runs: Mapping[str, Run | None]) -> "Finisher":
        return replace(self, passes=with_runs(self.passes, runs))
