"""Computing a node at compile time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from qcompiler.ir import ops, protos, schemas
from qcompiler.ir.graph import Node
from qcompiler.ir.quant import Array, Quant
from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session
from qcompiler.support.limits import MAX_FOLDED_BYTES

# The common cases, without the cost of a session. Rearrangements give views, so weights are not copied.
_NUMPY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(ops.RESHAPES, lambda node, x, *_: x.reshape(node.output.static_shape)),
    "Add": lambda node, x, y: x + y,
    "Cast": lambda node, x: x.astype(node.output.dtype, copy=False),
    "Concat": lambda node, *parts: np.concatenate(parts, node.attr("axis")),
    "Equal": lambda node, x, y: x == y,
    "Expand": lambda node, x, _: np.broadcast_to(x, node.output.static_shape),
    "Gather": lambda node, x, indices: np.take(x, indices, node.attr("axis")),
    "Linear": lambda node, x, weights, bias=0: x @ weights.T + bias,
    "Mul": lambda node, x, y: x * y,
    "Rsqrt": lambda node, x: 1 / np.sqrt(x),
    "Slice": lambda node, x, *_: x[tuple(ops.slice_ranges(node).get(i, slice(None)) for i in range(x.ndim))],
    "Sub": lambda node, x, y: x - y,
    "Transpose": lambda node, x: x.transpose(node.attr("perm")),
    "Where": lambda node, *operands: np.where(*operands),
}


def fold(node: Node) -> list[Array] | None:
    """The node's outputs, if they do not depend on the model's inputs and are not too large to store."""
    known = node.output.known
    if known is not None and node.output.is_static and all(isinstance(item, int) for item in known):
        return [np.array(known, node.output.dtype).reshape(node.output.static_shape)]
    present = [tensor for tensor in node.inputs if tensor.name]
    if node.fault or node.bodies or node.op in ops.RANDOM or any(t.value is None or t.quant for t in present):
        return None
    grown = sum(t.typical_size * t.dtype.itemsize for t in node.outputs)
    if grown > max(MAX_FOLDED_BYTES, 2 * sum(t.array.nbytes for t in present)):
        return None
    if node.op in _NUMPY and node.output.is_static:
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(_NUMPY[node.op](node, *(t.array for t in present)), node.output.dtype)]
        except (IndexError, ValueError) as error:
            node.fault = str(error)
            return None
    return _run(node) if schemas.schema(node.op) else None


def folded_pin(node: Node) -> Quant | None:
    """The scale that a constant from a quantized source keeps when it is only rearranged."""
    pin = node.inputs[0].pinned if node.op in ops.MOVEMENTS - {"Concat", "Pad"} else None
    if pin is None or pin.axis is None:
        return pin
    before, after = node.inputs[0].dims, node.output.dims
    if node.op == "Transpose":
        return replace(pin, axis=list(node.attr("perm") or range(len(before))[::-1]).index(pin.axis))
    return pin if node.op in ops.RESHAPES and before[: pin.axis + 1] == after[: pin.axis + 1] else None


def _run(node: Node) -> list[Array] | None:
    proto, inputs = protos.standalone(node)
    formals = [onnx.helper.make_value_info(name, protos.type_proto(t.dtype, t.shape)) for name, t in inputs.items()]
    graph = onnx.helper.make_graph([proto], "fold", formals, [onnx.ValueInfoProto(name=name) for name in proto.output])
    feeds = {name: np.require(tensor.array, requirements="C") for name, tensor in inputs.items()}
    if node.op in ("Div", "Mod") and node.inputs[1].dtype.kind != "f" and not node.inputs[1].array.all():
        node.fault = "it divides integers by zero"
        return None
    try:
        results = open_session(protos.model_proto(graph), threads=1, optimize=False).run(None, feeds)
    except RUNTIME_ERRORS:  # no kernel for these types: the node stays, and is legalized like any other
        return None
    return results if all(isinstance(result, np.ndarray) for result in results) else None
