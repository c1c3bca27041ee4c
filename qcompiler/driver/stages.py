"""From a prepared graph to a validated file: the passes, and the searches between them."""

from dataclasses import replace

from qcompiler.driver.finishing import Finisher
from qcompiler.driver.inspection import Inspector
from qcompiler.driver.pass_manager import run_passes, split_after
from qcompiler.driver.remedies import equalized_fully, held_to_the_task, misses_the_task, rescued, tuned
from qcompiler.driver.searches.variants import search_variants
from qcompiler.driver.selection import VARIANTS, is_chosen
from qcompiler.ir import Graph
from qcompiler.quantization.costs import multiplies
from qcompiler.report.compilation import Compilation
from qcompiler.target.target import Context, Pass, Stage
from qcompiler.tasks.exam import promises_a_drop


def run_stages(graph: Graph, passes: list[Pass], context: Context) -> Compilation:
    inspector, quantizes = Inspector(context), context.target.quantizes
    early, later = split_after(Stage.CALIBRATE, passes)
    run_passes(graph, early, context, inspector.after_pass)
    if context.exam and not promises_a_drop(context.options):
        context = replace(context, exam=context.exam.affordable(sum(map(multiplies, graph.nodes))))
    if quantizes and is_chosen(VARIANTS, context.options):
        with inspector.timed(VARIANTS.name):
            later, context = search_variants(graph, later, context)
    finisher = Finisher(later, inspector)
    calibrated, unspoken = graph.copy() if finisher.rescuable else None, _apart(context)
    compilation = first = finisher.from_calibrated(graph, context)
    if first.blames_plugin or not quantizes:
        return first
    if calibrated:
        compilation = equalized_fully(compilation, calibrated, unspoken, finisher)
    compilation = held_to_the_task(compilation, finisher, begun=misses_the_task(first))
    if compilation.rescuable and compilation.validation.unexcused:
        compilation = rescued(compilation, finisher)
    if first.divergence and compilation is not first:
        compilation.context.notes.append(f"before the rescue, {first.divergence.describe()}")
    return tuned(compilation, finisher) if context.options.tune else compilation


def _apart(context: Context) -> Context:
    """With the messages so far, and no later ones."""
    return replace(context, notes=list(context.notes), warnings=list(context.warnings))
