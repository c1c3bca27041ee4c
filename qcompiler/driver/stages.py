"""From a prepared graph to a validated file: the passes, and the searches between them."""

from dataclasses import replace
from functools import partial

from qcompiler.driver.finishing import Finisher, can_rescue
from qcompiler.driver.inspection import Inspector
from qcompiler.driver.pass_manager import run_passes, split_after
from qcompiler.driver.remedies import equalized_fully, held_to_the_task, misses_the_task, rescued, tuned
from qcompiler.driver.searches.sizes import fill_size
from qcompiler.driver.searches.variants import search_variants
from qcompiler.driver.selection import VARIANTS, is_chosen
from qcompiler.ir import Graph
from qcompiler.quantization.blocks.formats import asks_for_blocks
from qcompiler.quantization.costs import multiplies
from qcompiler.report.compilation import Compilation
from qcompiler.target.target import Context, Pass, Stage
from qcompiler.tasks.exam import promises_a_drop


def run_stages(graph: Graph, passes: list[Pass], context: Context) -> Compilation:
    inspector, quantizes = Inspector(context), context.target.quantizes
    early, later = split_after(Stage.CALIBRATE, passes)
    run_passes(graph, early, context, inspector.after_pass)
    if context.exam and not promises_a_drop(context.options):
        context = replace(context, exam=context.exam.affordable(_multiplies(graph, context), can_rescue(later)))
    if context.options.max_size:
        with inspector.timed("fill-size"):
            fill_size(graph, partial(Finisher(later, inspector).size_of, context=context), context)
    if quantizes and is_chosen(VARIANTS, context.options) and not asks_for_blocks(graph, context):
        with inspector.timed(VARIANTS.name):
            later, context = search_variants(graph, later, context)
    finisher = Finisher(later, inspector)
    calibrated, unspoken = graph.copy() if can_rescue(later) else None, _apart(context)
    compilation = first = finisher.from_calibrated(graph, context)
    if first.blames_plugin or not quantizes:
        return first
    lossy = context.options.in_four_bits
    if calibrated and not lossy:
        compilation = equalized_fully(compilation, calibrated, unspoken, finisher)
    compilation = held_to_the_task(compilation, finisher, begun=misses_the_task(first))
    if compilation.rescuable and (compilation.validation.ruined if lossy else compilation.validation.unexcused):
        compilation = rescued(compilation, finisher)
    if first.divergence and compilation is not first:
        compilation.context.notes.append(f"before the rescue, {first.divergence.describe()}")
    return tuned(compilation, finisher) if context.options.tune else compilation


def _multiplies(graph: Graph, context: Context) -> int:
    """For one sample. Where a decoder's length is dynamic, the graph's shapes are those of one token."""
    dynamic = [
        tensor.name for tensor in graph.inputs if context.data.logits and not (tensor.is_float or tensor.is_static)
    ]
    tokens = min((context.data.example()[name].size for name in dynamic), default=1)
    return tokens * sum(map(multiplies, graph.nodes))


def _apart(context: Context) -> Context:
    """With the messages so far, and no later ones."""
    return replace(context, notes=list(context.notes), warnings=list(context.warnings))
