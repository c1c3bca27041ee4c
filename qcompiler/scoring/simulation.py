"""Running a graph of the IR on ONNX Runtime, where no real runtime can be had."""

from collections.abc import Iterable, Iterator

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Graph
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import stored, working_bytes
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.support.errors import first_line
from qcompiler.support.parallel import lanes_for, side_by_side, threads_for

SIMULATION = "qcompiler's simulation"


class CannotCompare(Exception):
    """ONNX Runtime cannot run one side of the comparison on these samples."""


def simulate(graph: Graph, samples: Iterable[Feeds]) -> Iterator[Feeds]:
    """Its outputs as real numbers, with every integer tensor rounded as its Q/DQ pair says."""
    try:
        held = working_bytes(graph)
        session = export(graph, graph.outputs).session(threads=threads_for(held))
        for results in side_by_side(session.run, ((None, stored(graph, feeds)) for feeds in samples), lanes_for(held)):
            yield dict(zip((tensor.name for tensor in graph.outputs), results))
    except RUNTIME_ERRORS as error:
        raise CannotCompare(first_line(error)) from None
