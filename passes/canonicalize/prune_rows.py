"""Computing only the rows that are read. A classifier reads one token, so its last layer needs only that one."""

from typing import NamedTuple

from qcompiler.ir import Builder, Graph, Node, Tensor, dims, ops
from qcompiler.ir.rewriting import insert, remove_unread
from qcompiler.target.target import Context, Stage, graph_pass


class _Rows(NamedTuple):
    axis: int
    start: int
    stop: int | None


Reads = dict[int, _Rows]  # by the position of each input that a node reads only part of


@graph_pass("prune-rows", Stage.CANONICALIZE, level=1, order=180)
def prune_rows(graph: Graph, context: Context) -> None:
    """Move a Slice or a Gather of one row up through the ops that treat rows apart, attention's queries included."""
    reads: dict[Node, Reads] = {}
    narrowed: dict[Node, _Rows] = {}
    for node in reversed(graph.nodes):
        if node.fault or len(node.outputs) > 1 or any(tensor.shape is None for tensor in node.tensors):
            continue
        if selected := _selection(node):
            reads[node] = {0: selected}
        elif (rows := _demand(node.output, reads)) and (axes := _input_axes(node, rows.axis)):
            reads[node] = {position: rows._replace(axis=axis) for position, axis in axes.items()}
            narrowed[node] = rows
    if any(map(ops.is_heavy, narrowed)):
        _narrow(graph, reads, narrowed)


def _selection(node: Node) -> _Rows | None:
    """What a Slice or a Gather reads, if that is at most half of one axis."""
    if node.op not in ("Gather", "Slice") or not ops.has_constant_settings(node):
        return None
    x = node.inputs[0]
    if node.op == "Gather":
        index = node.inputs[1].ints[0] if node.inputs[1].rank == 0 else None
        return None if index is None else _Rows(node.attr("axis") % x.rank, index, index + 1 or None)
    (axis, span), *others = ops.slice_ranges(node).items()
    before, after = x.dims[axis], node.output.dims[axis]
    few = 0 < 2 * after <= before if isinstance(before, int) and isinstance(after, int) else span.start == -1
    return _Rows(axis, span.start, span.stop) if few and span.step == 1 and not others else None


def _demand(tensor: Tensor, reads: dict[Node, Reads]) -> _Rows | None:
    """The rows that all its readers read, if they agree."""
    wanted = {reads.get(node, {}).get(i) for node in tensor.consumers for i, t in enumerate(node.inputs) if t is tensor}
    return wanted.pop() if len(wanted) == 1 and not tensor.exported else None


def _input_axes(node: Node, axis: int) -> dict[int, int]:
    """For each input that runs along this axis of the output, its own number for it. Empty if rows are mixed."""
    y = node.output
    if node.op in ops.UNARY | ops.BROADCASTING or (node.op in ops.NORMS and axis < node.attr("axis") % y.rank):
        aligned = {i: axis - y.rank + t.rank for i, t in enumerate(node.inputs) if t.name and y.rank - axis <= t.rank}
        varying = {i: own for i, own in aligned.items() if node.inputs[i].dims[own] != 1}
        return varying if all(node.inputs[i].dims[own] == y.dims[axis] for i, own in varying.items()) else {}
    if node.op in ("Linear", "Softmax", "LogSoftmax"):
        return {} if axis == node.attr("axis", -1) % y.rank else {0: axis}
    if node.op == "MatMul" and axis == y.rank - 2 and min(t.rank for t in node.inputs) > 1:
        return {0: node.inputs[0].rank - 2}
    if node.op == "Transpose":
        return {0: node.attrs["perm"][axis]}
    if node.op == "Reshape" and len(y.dynamic_axes) <= 1 and 0 not in y.dims:
        x, place = node.inputs[0], (dims.product(y.dims[:axis]), y.dims[axis])
        places = [(dims.product(x.dims[:own]), x.dims[own]) for own in range(x.rank)]
        return {0: places.index(place)} if place in places else {}
    return {}


def _narrow(graph: Graph, reads: dict[Node, Reads], narrowed: dict[Node, _Rows]) -> None:
    twins: dict[Tensor, Tensor] = {}
    added: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        b = Builder(graph, node)
        if node in narrowed:
            operands = node.operands
            for position, rows in reads[node].items():
                operands[position] = twins.get(node.inputs[position]) or b.slice(node.inputs[position], *rows)
            if node.op == "Reshape" and operands[0]:
                sizes = list(node.output.dims)
                sizes[narrowed[node].axis] = operands[0].dims[reads[node][0].axis]
                operands[1] = b.const([size if isinstance(size, int) else -1 for size in sizes])
            twins[node.output] = b.again(node, *operands)
            twins[node.output].pinned = node.output.pinned
        elif node in reads and (twin := twins.get(node.inputs[0])):
            squeezed = [b.const([reads[node][0].axis])] if node.op == "Gather" else []
            node.op, node.attrs, node.inputs = "Squeeze" if squeezed else "Identity", {}, [twin, *squeezed]
        added[node] = b.nodes
    remove_unread(narrowed)
    insert(graph, added)
