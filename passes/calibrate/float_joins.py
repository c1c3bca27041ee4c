"""An output that joins boxes and scores has no one scale. A file of integers converts each part, then joins them."""

import shlex

from qcompiler.analysis.noise import step_of
from qcompiler.ir import Graph, Node, Precision, Tensor, ops
from qcompiler.quantization.capability import assign
from qcompiler.support.errors import listing
from qcompiler.target.target import Context, Stage, graph_pass

_JOINING = ops.RESHAPES | {"Concat", "Transpose"}
_COARSENING = 16  # a part that would lose half of its 8 bits is destroyed


def _allowed(graph: Graph, context: Context) -> bool:
    return context.target.float_joins and not context.options.integer_only


@graph_pass("join-in-float", Stage.CALIBRATE, order=40, applies=_allowed)
def join_in_float(graph: Graph, context: Context) -> None:
    """Join the parts of a float output after their conversion, where one scale would destroy some."""
    for output in graph.outputs:
        joins = _joins(output) if output.storage is None and not output.consumers else []
        for node in joins:
            assign(node, Precision.FLOAT, "one scale would destroy a part of the output that it joins")
            node.locked = node.marks["_float_join"] = True
        if joins:
            kept = f"the parts of '{output.name}' keep their own scales, and are joined in float"
            context.notes.append(kept + _how_to_part(graph, output, joins, context))


def _how_to_part(graph: Graph, output: Tensor, joins: list[Node], context: Context) -> str:
    """Where the source has names for the parts."""
    parts = [tensor for node in joins for tensor in ops.data_inputs(node) if tensor.producer not in joins]
    if not all(tensor.name in context.reference.tensor_names for tensor in parts):
        return ""
    cut = ",".join([*(tensor.name for tensor in parts), *(name for name in graph.evidence if name != output.name)])
    if len(joins) == 1:
        recipe = f"along axis {joins[0].attr('axis') % output.rank}"
    else:
        recipe = f"as {listing(node.label for node in joins if node.op == 'Concat')} do"
    return f"; --outputs {shlex.quote(cut)} writes them apart, for you to join {recipe}"


def _joins(tensor: Tensor) -> list[Node]:
    """The nodes from each Concat of unlike parts down to this tensor, if they do nothing but move elements."""
    node = tensor.made_by(*_JOINING)
    if node is None or not tensor.is_float:
        return []
    if node.locked and node.precision is Precision.INT8:  # --keep-int16 asks for precision, which this only adds to
        return []
    parts = [part for part in dict.fromkeys(ops.data_inputs(node)) if part.is_activation]
    earlier = [join for part in parts if set(part.consumers) == {node} and not part.exported for join in _joins(part)]
    destroys = node.op == "Concat" and any(0 < _COARSENING * step_of(part) < step_of(tensor) for part in parts)
    return [*earlier, node] if earlier or destroys else []
