import numpy as np

from qcompiler.frontends.interface import retype_ports
from qcompiler.ir import Graph
from qcompiler.target.target import Context, Stage, graph_pass

_TYPES = dict.fromkeys(("int8", "int16", "uint16", "uint32", "int64", "uint64"), "int32") | {"bool": "uint8"}


@graph_pass(
    "web-ports",
    Stage.CANONICALIZE,
    order=190,
    applies=lambda graph, context: context.options.consumer == "web",
    needed_by=lambda options: "--for web" if options.consumer == "web" else None,
)
def web_ports(graph: Graph, context: Context) -> None:
    """Under --for web, give inputs and outputs the types that LiteRT.js takes."""
    context.notes.extend(retype_ports(graph, _TYPES, "--for", context.data.feeds(context.data.fit)))
    for tensor in (*graph.inputs, *graph.outputs):
        if tensor.pinned and tensor.storage == np.int8:  # the source's own codes
            tensor.storage, tensor.pinned = np.dtype(np.uint8), tensor.pinned.stored_as(np.uint8)
            context.notes.append(f"'{tensor.name}' was int8 and is uint8: each code is 128 higher")
