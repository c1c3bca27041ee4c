"""Mixed precision goes by an estimate, so what it raises stays raised only if the real runtime shows a gain."""

from collections.abc import Mapping, Sequence

from qcompiler.data.samples import Samples
from qcompiler.driver.pass_manager import trial
from qcompiler.driver.searches.candidates import TUNING_SAMPLES
from qcompiler.driver.searches.losses import losses_in_rounds
from qcompiler.driver.searches.trials import can_measure
from qcompiler.ir import Graph, Node, Precision
from qcompiler.quantization.capability import assign
from qcompiler.runtime.artifact import nearest_quick
from qcompiler.runtime.reuse import start_ahead
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context, Pass

_FIRST_LOOK = 4  # samples


def undo_idle_raises(
    graph: Graph, before: Mapping[Node, tuple[Precision, str]], finishing: Sequence[Pass], context: Context
) -> bool:
    """`before` has each node's earlier precision and reason. Returns whether the nodes went back to those."""
    if context.options.no_verify or not can_measure(graph, context):
        return False
    start_ahead(nearest_quick(context.target.runner), files=2)
    lower, samples = graph.copy(), context.data.fit.spread(TUNING_SAMPLES)
    for node, twin in zip(graph.nodes, lower.nodes):
        assign(twin, *before[node])
    try:
        files = [trial(each, finishing, context) for each in (graph, lower)]
        for raised, unraised in losses_in_rounds(files, context, _rounds(samples)):
            if raised.clearly_gains_on(unraised):
                return False
    except CompileError:  # one of the files cannot be made, or does not run; if it is the raised one, that will show
        return False
    if raised.gains_on(unraised):
        return False
    for node in graph.nodes:
        assign(node, *before[node])
    return True


def _rounds(samples: Samples) -> list[Samples]:
    """Each doubles the number that have been seen."""
    rounds, seen = [], 0
    while samples:
        some, samples = samples.split(seen or _FIRST_LOOK)
        rounds.append(some)
        seen += len(some)
    return rounds
