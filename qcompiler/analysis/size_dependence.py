"""Values that change with a dynamic size. Calibration sees only some sizes, so no scale that it finds would hold.

Each tensor gets a degree: the power of the size that its magnitude follows. A sum over a dynamic axis has degree 1,
and so has the size itself, so their quotient is a mean, which a gate or a residual can take back to integers.
"""

import math
from collections.abc import Mapping, Sequence

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.support.errors import Unsupported

_UNKNOWN = math.nan  # it follows the size, by no power
_SUMS = {"ReduceL1": 1.0, "ReduceL2": 0.5, "ReduceSum": 1.0, "ReduceSumSquare": 1.0}
_POWERS = {"Reciprocal": -1.0, "Rsqrt": -0.5, "Sqrt": 0.5}
_SCALE_FREE = ops.BOUNDED | ops.NORMS | ops.COMPARISONS | {
    "Cos", "Erf", "HardSigmoid", "InstanceNormalization", "LpNormalization", "Sign", "Sin",
}  # fmt: skip
_FIRST_INPUT_ONLY = (ops.MOVEMENTS - {"Concat"}) | ops.REDUCTIONS | {"CumSum", "GridSample", "Resize", "TopK", "Trilu"}
_POSITIONS = {"ArgMax", "ArgMin", "NonZero"}
_RECURRENT = {"GRU", "LSTM", "RNN"}  # their gates bound what their loops carry


def made_from_sizes(graph: Graph) -> set[Tensor]:
    """The tensors that are computed from sizes and constants alone."""
    fed = set(graph.inputs)
    copies: set[Tensor] = set()  # of a whole constant, whose values are the same at any size
    for node in graph.nodes:
        read = _value_inputs(node)
        if any(tensor in fed for tensor in node.inputs if tensor in read or not _takes_sizes(node)):
            fed.update(node.outputs)
        elif node.op in ops.REARRANGEMENTS | {"Concat", "ConstantOfShape"} and all(
            tensor.value is not None or tensor in copies for tensor in read
        ):
            copies.update(node.outputs)
    return {tensor for node in graph.nodes for tensor in node.outputs} - fed - copies


def pooled_over_sizes(graph: Graph, sizes: set[Tensor]) -> set[Tensor]:
    """Those that are computed only from averages or extremes over a dynamic size, which spread less as it grows."""
    pooled: set[Tensor] = set()
    for node in graph.nodes:
        varying = [tensor for tensor in ops.data_inputs(node) if tensor.is_activation and tensor not in sizes]
        inherits = varying and pooled.issuperset(varying) and node.op not in _SCALE_FREE
        if inherits or _pools_dynamic(node):
            pooled.update(tensor for tensor in node.outputs if tensor.is_activation)
    return pooled


def _pools_dynamic(node: Node) -> bool:
    if node.op in ("GlobalAveragePool", "GlobalMaxPool"):
        return _is_dynamic(node.inputs[0], range(2, len(node.inputs[0].shape or ())))
    if node.op == "MatMul":
        return _is_dynamic(node.inputs[0], [-1])
    return node.op in ops.REDUCTIONS and _reduces_dynamic(node)


def _takes_sizes(node: Node) -> bool:
    """Whether its other inputs only give the shape of its result, as indices do not."""
    return node.op in ops.REARRANGEMENTS | {"ConstantOfShape", "Shape", "Size", "Slice"}


def _value_inputs(node: Node) -> Sequence[Tensor]:
    """The inputs whose magnitudes reach its outputs."""
    if node.op in ("ConstantOfShape", "Shape", "Size"):
        return []
    if node.op in _FIRST_INPUT_ONLY:
        return node.inputs[:1]
    mixed = node.op in ops.UNARY | ops.BROADCASTING | {"Concat", "Range"}
    return [tensor for tensor in node.inputs if tensor.name and (mixed or tensor.is_float)]


def size_degrees(graph: Graph, given: Mapping[Tensor, float]) -> dict[Tensor, float]:
    degrees = dict(given)
    for node in graph.nodes:
        if node.bodies:
            degrees |= zip(node.outputs, _through_bodies(node, degrees))
            continue
        degree = _degree(node, [degrees.get(tensor, 0.0) for tensor in _value_inputs(node)])
        if _cuts_table(node) and any(degrees.get(tensor, 0.0) for tensor in node.inputs[1:]):
            degree = _UNKNOWN  # other sizes read other rows
        degrees |= {tensor: 0.0 if tensor.dtype.kind == "b" else degree for tensor in node.outputs}
    return degrees


def _cuts_table(node: Node) -> bool:
    return node.op in ("Gather", "Slice") and node.inputs[0].value is not None and node.output.is_float


def _degree(node: Node, operands: list[float]) -> float:
    op, x = node.op, node.inputs[0] if node.inputs else node.output
    if op in ("Shape", "Size"):
        return float(not x.is_static)
    if op in _POSITIONS:
        return float(_is_dynamic(x, None if op == "NonZero" else [node.attr("axis")]))
    if is_dynamic_softmax(node):
        return -1.0 if op == "Softmax" else _UNKNOWN
    if op in _SCALE_FREE:
        return 0.0
    if op in ("MatMul", "Mul") or op in ops.OUTPUT_CHANNEL_AXIS:
        return sum(operands[:2]) + (op == "MatMul" and _is_dynamic(x, [-1]))
    if op == "Div":
        return operands[0] - operands[1]
    if op in _POWERS or op == "Pow":
        power = _POWERS.get(op) or node.inputs[1].scalar
        return _UNKNOWN if power is None and any(operands) else operands[0] * (power or 0)
    if op in _SUMS:
        return operands[0] * (1 + (op == "ReduceSumSquare")) + (_SUMS[op] if _reduces_dynamic(node) else 0)
    if op == "CumSum":
        return operands[0] + _is_dynamic(x, None if node.inputs[1].value is None else node.inputs[1].ints)
    if op in ("CumProd", "DFT", "Einsum") and not all(tensor.is_static for tensor in node.inputs):
        return _UNKNOWN
    if op in ("Exp", "Log"):
        return _UNKNOWN if operands[0] else 0.0
    return _largest([degree for tensor, degree in zip(_value_inputs(node), operands) if _counts(tensor)])


def _counts(tensor: Tensor) -> bool:
    """A constant, such as an epsilon or a fill, does not stop a value from shrinking."""
    return tensor.value is None and tensor.dtype.kind != "b"


def _largest(degrees: Sequence[float]) -> float:
    return _UNKNOWN if any(map(math.isnan, degrees)) else max(degrees, default=0.0)


def _is_dynamic(tensor: Tensor, axes: Sequence[int] | None) -> bool:
    """On any of these axes, or with None on any at all."""
    if tensor.shape is None or axes is None:
        return not tensor.is_static
    return any(isinstance(tensor.dims[axis], str) for axis in axes if tensor.shape)


def _reduces_dynamic(node: Node) -> bool:
    try:
        return _is_dynamic(node.inputs[0], ops.reduced_axes(node))
    except Unsupported:  # its axes are computed
        return not node.inputs[0].is_static


def _through_bodies(node: Node, degrees: Mapping[Tensor, float]) -> list[float]:
    """What a loop of a dynamic length carries may add up, step by step."""
    around = _largest([0.0, *(degrees.get(tensor, 0.0) for tensor in node.inputs if tensor.is_float)])
    endless = node.op != "If" and node.origin.op not in _RECURRENT and not _has_fixed_length(node)
    results = []
    for body in node.bodies:
        given = dict.fromkeys(body.inputs, _UNKNOWN if endless else around)
        inner = size_degrees(body, given | {a: degrees.get(b, 0.0) for a, b in zip(body.captures, node.captured)})
        results.append([inner.get(tensor, 0.0) for tensor in body.outputs[node.op == "Loop" :]])
    return [_largest(column) for column in zip(*results)]


def _has_fixed_length(loop: Node) -> bool:
    return loop.inputs[0].value is not None if loop.op == "Loop" else all(t.is_static for t in loop.inputs)


def is_dynamic_softmax(node: Node) -> bool:
    return node.op in ("LogSoftmax", "Softmax") and _is_dynamic(node.inputs[0], [node.attr("axis")])
