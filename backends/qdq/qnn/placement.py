"""What goes to HTP and what to the CPU: as the provider said when it loaded the file, or else by the table."""

import re
from collections.abc import Collection, Mapping, Sequence

from qcompiler.backend import Artifact, Context, Fallback, Graph, Node, Placement
from qcompiler.backends.qdq.qnn.kernels import is_dynamic, why_on_cpu
from qcompiler.backends.qdq.qnn.on_cpu import why_kept

_DEVICE = "the NPU"
_ADDED_BY_THE_RUNTIME = re.compile(r"(_token_\d+|/duplicated)+$")
_PAIRS = ("QuantizeLinear", "DequantizeLinear")


def place(artifact: Artifact, graph: Graph, context: Context) -> Placement:
    ran, foreseen = "on_cpu" in artifact.facts, {node: why for node in graph.nodes if (why := _why_left(node))}
    if ran:
        left, strays = _as_reported(graph, artifact.facts["on_cpu"], foreseen)
    else:
        left, strays = foreseen, []
    computing = [node for node in left if node.op != "Convert"] or left
    by_source: dict[str, Fallback] = {}
    for node in computing:
        by_source.setdefault(node.origin.name, Fallback(node.origin.name, node.origin.op, left[node]))
    fallbacks = tuple(by_source.values() or strays)
    taken = {node.origin.name for node in graph.nodes if node.op != "Convert"} - by_source.keys()
    partitions = artifact.facts["partitions"] if ran else _count_partitions(graph, left)
    return Placement(_DEVICE, ran, partitions, len(taken) if partitions else 0, fallbacks)


def _why_left(node: Node) -> str | None:
    dynamic = "its shapes are dynamic; --shape or --dim fixes those of the inputs"
    return why_kept(node) or why_on_cpu(node) or (dynamic if any(map(is_dynamic, node.tensors)) else None)


def _as_reported(
    graph: Graph, on_cpu: Sequence[Sequence[str]], foreseen: Mapping[Node, str]
) -> tuple[dict[Node, str], list[Fallback]]:
    """The nodes that the provider left, and any that the runtime made itself, which only it can name."""
    by_name, left, strays = {node.name: node for node in graph.nodes}, {}, []
    for name, op, said in on_cpu:
        reason = " ".join(said.split()) or "the QNN provider left it"
        node = by_name.get(name) or by_name.get(_ADDED_BY_THE_RUNTIME.sub("", name))
        if node is None or (op in _PAIRS and node.op != op):
            strays.append(Fallback(name, op, reason))
        else:
            left[node] = foreseen.get(node, reason)
    return {node: left[node] for node in graph.nodes if node in left}, strays


def _count_partitions(graph: Graph, left: Collection[Node]) -> int:
    """The most times that any path enters HTP."""
    entries: dict[Node, int] = {}
    for node in graph.nodes:
        sources = [tensor.producer for tensor in node.inputs if tensor.producer]
        enters = node not in left
        entries[node] = max([int(enters), *(entries[each] + (enters and each in left) for each in sources)])
    return max(entries.values(), default=0)
