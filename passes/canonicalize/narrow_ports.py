from qcompiler.frontends.interface import retype_ports
from qcompiler.ir import Graph
from qcompiler.target.target import Context, Stage, graph_pass

_WIDE = dict.fromkeys(("int16", "uint16", "uint32", "int64", "uint64"), "int32")


@graph_pass("narrow-ports", Stage.CANONICALIZE, needed_by=lambda options: f"--target {options.target}")
def narrow_ports(graph: Graph, context: Context) -> None:
    """Give inputs and outputs that are integers of over 8 bits the type int32."""
    context.notes.extend(retype_ports(graph, _WIDE, "--target", context.data.feeds(context.data.fit)))
