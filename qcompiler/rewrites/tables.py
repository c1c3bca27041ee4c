"""`Table(x)`: any function of one tensor, element by element. On integers that is a lookup."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Replacement, ops
from qcompiler.ir.exporter import export
from qcompiler.ir.subgraphs import extract
from qcompiler.rewrites.definitions import Definition, decomposed, runs
from qcompiler.support.errors import CompileError

_POINTS = 1024


def is_pointwise(node: Node) -> bool:
    """Whether each element of its result depends on the same element of its operands, and on single numbers."""
    if node.op not in ops.UNARY | ops.BROADCASTING or node.op == "Convert" or node.fault or node.output.shape is None:
        return False
    operands = [tensor for tensor in node.inputs if tensor.name]
    varying = [tensor for tensor in operands if tensor.value is None]
    alike = all(tensor.shape == node.output.shape for tensor in varying)
    return bool(varying) and alike and all(tensor.value is None or tensor.value.size == 1 for tensor in operands)


def as_table(b: Builder, chain: Sequence[Node]) -> Replacement:
    """One Table for pointwise nodes, in order, that lead from one float tensor to one other."""
    outside = {t for node in chain for t in node.inputs if t.name and t.value is None and t.producer not in chain}
    if len(outside) != 1 or any(tensor.dtype != np.float32 for tensor in (*outside, chain[-1].output)):
        return None
    formula = extract(chain)
    for tensor in formula.values():
        if tensor.value is not None:
            tensor.value, tensor.shape = tensor.value.reshape(()), ()
    return b.Table(*outside, _definition=Definition(_Formula(formula)))


@dataclass(frozen=True)
class _Formula:
    graph: Graph

    def __call__(self, b: Builder, table: Node) -> Replacement:
        first, results = len(b.nodes), b.inline(self.graph, table.inputs)
        for node in b.nodes[first:-1]:
            node.output.quant = node.output.pinned  # a quantized source rounds here, and may clip
        return results


def table_of(node: Node) -> Array:
    """The output's code for each code of the input, from the lowest up. For a Table, or any other op like one."""
    x, y = node.inputs[0].quant, node.output.quant
    if x is None or y is None:
        raise CompileError(f"{node.label} has no table, since its tensors have no scales")
    limits = np.iinfo(x.dtype)
    values = evaluate(node, x.dequantize(np.arange(limits.min, limits.max + 1)))
    low, high = node.marks.get("_clamp", (-np.inf, np.inf))
    return y.quantize(np.clip(np.nan_to_num(values), low, high))


def evaluate(node: Node, points: Array) -> Array:
    """What a pointwise node gives in float, where its first operand has each of these values."""
    graph = extract([node])
    for tensor in graph.values():
        if tensor.value is None:
            tensor.shape, tensor.quant = None, None
    graph.inputs[0].shape = points.shape
    (twin,) = graph.nodes
    twin.marks.pop("_channels_last", None)
    if not runs(twin):
        twin.marks["_definition"] = Definition(decomposed)
    session = export(graph, [twin.output]).session(threads=1, optimize=False)
    return np.ravel(session.run(None, {graph.inputs[0].name: points.astype(np.float32)})[0])


def slope(node: Node, x: Array) -> Array:
    """A Table's derivative at each element."""
    points = np.linspace(min(x.min(), 0) - 1e-3, max(x.max(), 0) + 1e-3, _POINTS + 1)
    step = points[1] - points[0]
    slopes = np.nan_to_num(np.diff(evaluate(node, points)) / step, posinf=0, neginf=0).astype(np.float32)
    return np.asarray(slopes[((x - np.float32(points[0])) / np.float32(step)).astype(np.intp).clip(0, _POINTS - 1)])
