"""Partial evaluation of shape arithmetic, so that a Reshape fed by Shape keeps the sizes that are known."""

from collections.abc import Callable

import numpy as np

from qcompiler.ir import dims, ops
from qcompiler.ir.dims import Dim
from qcompiler.ir.graph import Node
from qcompiler.ir.tensor import Tensor

Elements = tuple[Dim, ...]
_LONGEST = 16
_SIGNED = "~-"  # a symbol is its name, so that its sign stays known in each expression that holds it


def _signed_symbol(*parts: object) -> str:
    """Unlike a size, its value may be below zero."""
    return _SIGNED + dims.opaque(*parts)


def may_be_negative(dim: Dim) -> bool:
    """Whether a symbol is computed from a value of unknown sign."""
    return isinstance(dim, str) and _SIGNED in dim


def elements(tensor: Tensor) -> Elements | None:
    """A short integer or boolean vector, with a symbol for each element that is not known."""
    if tensor.dtype.kind not in "ib" or not tensor.is_static or tensor.rank > 1 or tensor.typical_size > _LONGEST:
        return None
    if tensor.value is not None:
        return tuple(tensor.ints)
    return tensor.known or tuple(_signed_symbol(tensor.name, i) for i in range(tensor.typical_size))


def sizes(tensor: Tensor) -> Elements | None:
    """Its elements, if each is a number or the size of some axis. Tensors with the same sizes are equal."""
    known = tensor.known
    return known if known and all(isinstance(item, int) or _is_size(item) for item in known) else None


def evaluate(node: Node) -> Elements | None:
    """The elements of the node's first output, if it is shape arithmetic."""
    if node.op in ("Shape", "Size"):
        shape = node.inputs[0].shape
        if shape is None:
            return None
        return shape[node.attr("start") : node.attr("end")] if node.op == "Shape" else (dims.product(shape),)
    if node.op not in _RULES or elements(node.output) is None or not any(t.known for t in node.inputs):
        return None
    operands = [elements(tensor) for tensor in node.inputs if tensor.name]
    known = [operand for operand in operands if operand is not None]
    return _RULES[node.op](node, *known) if len(known) == len(operands) else None


def output_shape(node: Node) -> tuple[Dim, ...] | None:
    """The first output's shape, for the ops where ONNX's own inference drops symbols."""
    shape = node.inputs[0].shape if node.inputs else None
    if node.op in ops.BROADCASTING and all(t.shape is not None for t in node.inputs):
        return dims.broadcast(*(t.dims for t in node.inputs))
    if node.op == "Concat" and all(t.shape is not None for t in node.inputs):
        return _joined(node)
    if node.op == "ConstantOfShape":
        return elements(node.inputs[0])
    if node.op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        return sizes(node.inputs[0]) or (dims.opaque(node.output.name, 0),)
    if node.op == "Range":
        start, limit, delta = map(elements, node.inputs)
        return limit if start == (0,) and delta == (1,) and limit and isinstance(limit[0], str) else None
    if node.op == "Resize" and shape is not None and (scales := node.input(2)) and scales.typical_size:
        return None if scales.value is None else _scaled(node)
    if node.op == "Resize" and (given := node.input(3)) and given.value is None and not node.attr("axes"):
        return elements(given) if node.attr("keep_aspect_ratio_policy") == "stretch" else None
    if node.op in ("Reshape", "Expand", "Tile") and (wanted := elements(node.inputs[1])) is not None:
        if node.op == "Reshape":
            return _reshaped(node, wanted)
        if shape is not None:
            return (
                dims.broadcast(shape, wanted) if node.op == "Expand" else tuple(map(dims.product, zip(shape, wanted)))
            )
    if shape is None:
        return None
    if node.op == "Flatten":
        return dims.product(shape[: node.attr("axis")]), dims.product(shape[node.attr("axis") :])
    return _sliced(node) if node.op == "Slice" else None


def _joined(node: Node) -> tuple[Dim, ...]:
    """Off the axis the sizes are equal, so a number or else the first symbol stands for all."""
    columns = list(zip(*(tensor.dims for tensor in node.inputs)))
    shape = [min(column, key=lambda dim: isinstance(dim, str)) for column in columns]
    shape[node.attr("axis")] = dims.total(columns[node.attr("axis")])
    return tuple(shape)


def _scaled(node: Node) -> tuple[Dim, ...]:
    shape, scales = list(node.inputs[0].dims), node.inputs[2].array
    for axis, scale in zip(node.attr("axes") or range(len(shape)), scales, strict=True):
        if isinstance(size := shape[axis], int):
            shape[axis] = int(np.float32(size) * np.float32(scale))
        elif scale != 1:
            shape[axis] = dims.opaque("resize", size, float(scale))
    return tuple(shape)


def _reshaped(node: Node, wanted: Elements) -> tuple[Dim, ...] | None:
    shape = node.inputs[0].shape
    if shape is None or (0 in wanted[len(shape) :] and not node.attr("allowzero")):
        return tuple(dims.opaque(node.output.name, i) if dim in (0, -1) else dim for i, dim in enumerate(wanted))
    result = [shape[i] if dim == 0 and not node.attr("allowzero") else dim for i, dim in enumerate(wanted)]
    if -1 in result:
        total, rest = dims.product(shape), dims.product(dim for dim in result if dim != -1)
        exact = dims.quotient(total, rest)
        result[result.index(-1)] = dims.opaque("/", total, rest) if exact is None else exact
    return tuple(result)


def _sliced(node: Node) -> tuple[Dim, ...] | None:
    shape, starts, ends = list(node.inputs[0].dims), elements(node.inputs[1]), elements(node.inputs[2])
    if starts is None or ends is None or any(t.value is None for t in node.inputs[3:] if t.name):
        return None
    axes, steps = node.input(3), node.input(4)
    for i, (start, end) in enumerate(zip(starts, ends)):
        axis, step = axes.ints[i] if axes else i, steps.ints[i] if steps else 1
        size = shape[axis]
        if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
            shape[axis] = len(range(size)[max(start, -size) : end : step])
        elif (start, step) != (0, 1) or not (end == size or (isinstance(end, int) and end >= 2**31 - 1)):
            shape[axis] = dims.opaque("slice", size, start, end, step)
    return tuple(shape)


def _is_size(dim: Dim) -> bool:
    """Known not to be negative."""
    return dim >= 0 if isinstance(dim, int) else not may_be_negative(dim)


def _arithmetic(op: str, left: Dim, right: Dim) -> Dim:
    if isinstance(left, int) and isinstance(right, int) and (op != "Div" or (left >= 0 and right > 0)):
        return {"Add": left + right, "Sub": left - right, "Mul": left * right, "Div": left // (right or 1)}[op]
    if op in ("Add", "Sub") and right == 0:
        return left
    if op == "Sub" or not (_is_size(left) and _is_size(right)):
        return _signed_symbol(op, left, right)
    exact = dims.quotient(left, right) if op == "Div" else (dims.product if op == "Mul" else dims.total)((left, right))
    return dims.opaque(op, left, right) if exact is None else exact


def _equal(left: Dim, right: Dim) -> Dim:
    if left == right or (isinstance(left, int) and isinstance(right, int)):
        return int(left == right)
    if any(isinstance(a, int) and a < 0 and _is_size(b) for a, b in ((left, right), (right, left))):
        return 0
    return dims.opaque("Equal", left, right)


def _columns(*operands: Elements) -> list[tuple[Dim, ...]]:
    length = max(map(len, operands))
    return list(zip(*(operand * length if len(operand) == 1 else operand for operand in operands)))


def _unchanged(node: Node, data: Elements, *_: Elements) -> Elements:
    return data


def _cast(node: Node, data: Elements) -> Elements | None:
    return data if node.output.dtype in (np.int32, np.int64) else None


def _columnwise(node: Node, *both: Elements) -> Elements:
    return tuple(_arithmetic(node.op, *column) for column in _columns(*both))


def _gather(node: Node, data: Elements, indices: Elements) -> Elements | None:
    picked = [data[i] for i in indices if isinstance(i, int) and -len(data) <= i < len(data)]
    return tuple(picked) if len(picked) == len(indices) else None


def _slice(node: Node, data: Elements, *_: Elements) -> Elements | None:
    return data[ops.slice_ranges(node)[0]] if ops.has_constant_settings(node) else None


def _where(node: Node, *operands: Elements) -> Elements:
    return tuple(
        (yes if test else no) if isinstance(test, int) else _signed_symbol(test, yes, no)
        for test, yes, no in _columns(*operands)
    )


_RULES: dict[str, Callable[..., Elements | None]] = {
    **dict.fromkeys(ops.RESHAPES, _unchanged),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _columnwise),
    "Cast": _cast,
    "Concat": lambda node, *parts: sum(parts, ()),
    "Equal": lambda node, *both: tuple(_equal(*column) for column in _columns(*both)),
    "Gather": _gather,
    "Slice": _slice,
    "Where": _where,
}
