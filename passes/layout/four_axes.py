"""A GPU holds every tensor as batch, height, width and channels, and its kernels guess how fewer axes map to those."""

import math
from collections.abc import Sequence

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Precision, Tensor, ops
from qcompiler.ir.rewriting import prune, substitute
from qcompiler.target.target import Context, Stage, graph_pass

_RANK = 4
_VIEWS = ("Identity", "Reshape")
_WITH_AXIS = {"Concat", "Gather", "Softmax", "Split", "TopK"}
_LIFTED = {*ops.UNARY, *ops.BROADCASTING, *ops.REDUCTIONS, *_WITH_AXIS}
_LIFTED |= {"CumSum", "Linear", "MatMul", "Pad", "Slice", "Tile", "Transpose"}
Shape = tuple[int, ...]


@graph_pass("four-axes", Stage.LAYOUT, needed_by=lambda options: f"--target {options.target}")
def four_axes(graph: Graph, context: Context) -> None:
    """Run each op on tensors of four axes, and reshape each tensor at most once on its way between two ops."""
    if all(tensor.is_static for tensor in graph.values()):  # the check refuses the others
        _Lifting(graph).run()


class _Lifting:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.views: dict[tuple[Tensor, Shape], Tensor] = {}

    def run(self) -> None:
        nodes: list[Node] = []
        for node in self.graph.nodes:
            b = Builder(self.graph, node)
            if node.op in _VIEWS:
                sizes = b.const(node.output.static_shape, np.int64)  # an Identity would take its new input's shape
                node.op, node.inputs = "Reshape", [_viewed(node.inputs[0]), sizes]
                b.nodes.append(node)
            else:
                self._reshape_around(b, node, *_lifted(b, node))
            nodes += b.nodes
        self.graph.nodes = nodes
        for node in [node for node in nodes if node.op in _VIEWS and node.output.exported]:
            x, result = node.inputs[0], node.output
            if x.shape == result.shape and not x.is_graph_io and x.value is None:
                node.detach()
                substitute(x, result)
        prune(self.graph)

    def _reshape_around(self, b: Builder, node: Node, operands: dict[int, Shape], results: list[Shape]) -> None:
        for position, tensor in enumerate(node.inputs):
            if tensor.name:
                node.inputs[position] = self._view(b, tensor, operands.get(position, tensor.static_shape))
        b.nodes.append(node)
        for position, (result, shape) in enumerate(zip(list(node.outputs), results)):
            if result.shape != shape:
                node.outputs[position] = inner = result.like(self.graph.tensor_names.fresh(result.name))
                inner.shape = shape
                b.Reshape(inner, b.const(result.static_shape, np.int64))
                b.nodes[-1].outputs[0] = result

    def _view(self, b: Builder, tensor: Tensor, shape: Shape) -> Tensor:
        source = _viewed(tensor)
        if source.shape == shape:
            return source
        if (source, shape) not in self.views:
            if source.value is None:
                view = b.Reshape(source, b.const(shape, np.int64))
            else:
                view = source.like(self.graph.tensor_names.fresh(source.name))
                view.value, view.shape = source.value.reshape(shape), shape
            self.views[source, shape] = view
        return self.views[source, shape]


def _viewed(tensor: Tensor) -> Tensor:
    while view := tensor.made_by(*_VIEWS):
        tensor = view.inputs[0]
    return tensor


def _four(shape: Sequence[int]) -> Shape:
    """Only an op with one varying operand has more axes by now, so leading ones can merge."""
    padded = (1,) * _RANK + tuple(shape)
    return (math.prod(padded[: 1 - _RANK]), *padded[1 - _RANK :])


def _lifted(b: Builder, node: Node) -> tuple[dict[int, Shape], list[Shape]]:
    """Renumbers the node's axes. Returns the shapes that its operands then have, by position, and its results."""
    shape, results = node.inputs[0].static_shape, [_four(tensor.static_shape) for tensor in node.outputs]
    if node.op in ("ArgMax", "ArgMin"):  # along the channels, it does not give the first of equals
        axis, node.attrs["axis"] = node.attr("axis") % len(shape), 2
        before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        return {0: (1, before, shape[axis], after)}, [(1, before, after)]
    if node.op not in _LIFTED or (node.op == "Gather" and node.precision is Precision.DYNAMIC):
        return {}, []
    if node.op in ops.REDUCTIONS:
        reduced = ops.reduced_axes(node)
        results = [_four([1 if axis in reduced else size for axis, size in enumerate(shape)])]
    _renumber(b, node, _RANK - len(shape))
    data = node.inputs if node.op in ops.BROADCASTING | {"Concat", "MatMul"} else node.inputs[:1]
    shapes = {position: _four(tensor.static_shape) for position, tensor in enumerate(data)}
    return shapes | {i: () for i, t in enumerate(data) if t.scalar is not None and node.op in ops.BROADCASTING}, results


def _renumber(b: Builder, node: Node, added: int) -> None:
    rank = node.inputs[0].rank
    if node.op in _WITH_AXIS:
        node.attrs["axis"] = node.attr("axis") % rank + added
    elif node.op in ops.REDUCTIONS:
        node.inputs = [node.inputs[0], b.const([axis + added for axis in ops.reduced_axes(node)])]
        node.attrs["keepdims"] = 1
    elif node.op == "CumSum":
        node.inputs[1] = b.const(node.inputs[1].ints[0] % rank + added)
    elif node.op == "Transpose":
        node.attrs["perm"] = [*range(added), *(axis + added for axis in node.attr("perm"))]
    elif node.op == "Tile":
        node.inputs[1] = b.const([1] * added + node.inputs[1].ints)
    elif node.op == "Pad":
        node.inputs[1] = b.const(np.pad(node.inputs[1].array.reshape(2, rank), ((0, 0), (added, 0))).ravel())
    elif node.op == "Slice":
        ranges, sizes = ops.slice_ranges(node), _four(node.inputs[0].static_shape)
        spans = [ranges.get(axis - added, slice(None)).indices(size) for axis, size in enumerate(sizes)]
        starts, ends, steps = zip(*spans)
        node.inputs = [node.inputs[0], *(b.const(row, np.int64) for row in (starts, ends, range(_RANK), steps))]
