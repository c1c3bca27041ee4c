"""Mixed precision goes by an estimate, so what it raises stays raised only if the real runtime shows a gain."""

from collections.abc import Mapping, Sequence

from qcompiler.driver.pass_manager import trial
from qcompiler.driver.searches.candidates import TUNING_SAMPLES
from qcompiler.driver.searches.losses import losses_of
from qcompiler.driver.searches.trials import can_measure
from qcompiler.ir import Graph, Node, Precision
from qcompiler.quantization.capability import assign
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context, Pass


def undo_idle_raises(
    graph: Graph, before: Mapping[Node, tuple[Precision, str]], finishing: Sequence[Pass], context: Context
) -> bool:
    """`before` has each node's earlier precision and reason. Returns whether the nodes went back to those."""
    if context.options.no_verify or not can_measure(graph, context):
        return False
    lower, samples = graph.copy(), context.data.fit.spread(TUNING_SAMPLES)
    for node, twin in zip(graph.nodes, lower.nodes):
        assign(twin, *before[node])
    with_raises = losses_of(trial(graph, finishing, context), context, samples)
    try:
        if with_raises.gains_on(losses_of(trial(lower, finishing, context), context, samples)):
            return False
    except CompileError:  # without them the file cannot be made, or does not run
        return False
    for node in graph.nodes:
        assign(node, *before[node])
    return True
