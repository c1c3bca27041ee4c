"""Bringing nodes from their source's opset to the IR's. Only changes of meaning or of signature need a row."""

from collections.abc import Callable

import numpy as np

from qcompiler.frontends.ml import read_ml
from qcompiler.frontends.qoperators import read_qoperator
from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite, schemas
from qcompiler.ir.sequences import read_container
from qcompiler.support.errors import Unsupported

Adapter = Callable[[Builder, Node], Replacement]
_NEVER = 2**31


def upgrade(graph: Graph, opset: int, otherwise: Adapter | None = None) -> None:
    """Rewrite the graph to the IR's opset. Adapters that need no shapes edit nodes in place, before inference.

    `otherwise` is offered each node that needs no other rewrite, before the nodes after it are inferred.
    """
    builder = Builder(graph)
    for node in graph.all_nodes():
        for ended, edit in _EDITS.get(node.op, ()):
            if opset < ended:
                edit(builder, node)
        if opset > schemas.OPSET:
            _drop_newer_defaults(node)

    def adapt(b: Builder, node: Node) -> Replacement:
        if plain := read_container(b, node) or read_qoperator(b, node):  # now, as later nodes need their shapes
            return plain
        ended, adapter = _REWRITES.get(node.op, (0, None))
        try:
            adapted = adapter(b, node) if adapter and opset < ended else read_ml(b, node)
        except Unsupported as error:
            node.op, node.fault = f"{node.op}-{opset}", str(error)  # so that nothing takes it for today's op
            return None
        return otherwise(b, node) if otherwise and adapted is None else adapted

    rewrite(graph, adapt)


def _drop_newer_defaults(node: Node) -> None:
    """An attribute from after the IR's opset that is at its default changes nothing."""
    if known := schemas.schema(node.op, schemas.OPSET):
        for key, default in schemas.defaults(node.op).items():
            if key not in known.attributes and node.attrs.get(key) == default:
                del node.attrs[key]


def _to_inputs(*names: str) -> Callable[[Builder, Node], None]:
    """Attributes that became inputs, in this order."""

    def edit(b: Builder, node: Node) -> None:
        values = [node.attrs.pop(name, None) for name in names]
        while values and values[-1] is None:
            values.pop()
        for value in values:
            dtype = np.float32 if np.asarray(value).dtype.kind == "f" and np.size(value) else np.int64
            node.inputs.append(Tensor("") if value is None else b.const(value, dtype))

    return edit


def _resize_10(b: Builder, node: Node) -> None:
    node.op = "Resize"
    node.inputs.insert(1, Tensor(""))
    node.attrs["mode"] = "nearest" if node.attrs.get("mode", "nearest") == "nearest" else "linear"
    node.attrs["coordinate_transformation_mode"] = "asymmetric"
    node.attrs["nearest_mode"] = "floor"


def _top_k(b: Builder, node: Node) -> None:
    node.inputs.append(b.const([node.attrs.pop("k")]))


def _split_evenly(b: Builder, node: Node) -> None:
    if node.input(1) is None:
        node.attrs |= {"num_outputs": len(node.outputs), "_even": True}


def _grid_sample(b: Builder, node: Node) -> None:
    node.attrs["mode"] = node.attrs.get("mode", "linear").removeprefix("bi")


def _dft(b: Builder, node: Node) -> None:
    while len(node.inputs) < 2:
        node.inputs.append(Tensor(""))
    node.inputs.append(b.const(node.attrs.pop("axis", 1)))


def _batch_norm(b: Builder, node: Node) -> None:
    node.attrs.pop("spatial", None)


def _scatter(b: Builder, node: Node) -> None:
    node.op = "ScatterElements"


def _roi_align(b: Builder, node: Node) -> None:
    node.attrs["coordinate_transformation_mode"] = "output_half_pixel"


def _scan_8(b: Builder, node: Node) -> None:
    node.op = "Scan-8"


def _hamming(b: Builder, node: Node) -> None:
    node.attrs |= {"alpha": 25 / 46, "beta": 21 / 46}


def _bit_cast(b: Builder, node: Node) -> Replacement:
    if any(tensor.is_float and tensor.dtype != np.float32 for tensor in node.tensors):
        raise Unsupported("doubles and halves become float32, which has other bits")
    return None


def _long_indices(b: Builder, node: Node) -> Replacement:
    """They may be int32 only from opset 29."""
    x, indices, *updates = node.inputs
    return b.again(node, x, b.cast(indices, np.int64), *updates) if indices.dtype == np.int32 else None


def _plain_signal(b: Builder, node: Node) -> Replacement:
    """PyTorch leaves out a real signal's last axis of 1, and ONNX Runtime takes that."""
    signal, *settings = node.operands
    plain = signal is not None and len(signal.shape or ()) == 2
    return b.again(node, b.Unsqueeze(signal, [2]), *settings) if plain else None


def _flattened(b: Builder, node: Node) -> Replacement:
    """Before opset 13 these ops took all the axes from `axis` on as one."""
    x = node.inputs[0]
    axis = node.attrs.get("axis", 1)
    if axis == -1 or all(dim == 1 for dim in x.dims[axis % x.rank + 1 :]):
        return b.again(node, x, axis=axis)
    return b.Reshape(b.again(node, b.Flatten(x, axis=axis), axis=1), b.Shape(x))


def _group_norm(b: Builder, node: Node) -> Replacement:
    """Its scale and bias were per group, not per channel."""
    x = node.inputs[0]
    size = x.extent(1) // node.attrs["num_groups"]
    return b.again(node, x, *(b.reshape(b.Tile(b.reshape(t, [-1, 1]), [1, size]), [-1]) for t in node.inputs[1:]))


def _shrink_then_grow(b: Builder, node: Node) -> Replacement:
    """At opset 10 a nearest Resize rounds up on the axes that shrink, and down on those that grow."""
    x, scales = node.inputs[0], node.inputs[2]
    if node.attrs["mode"] != "nearest" or node.origin.op == "Upsample":  # that one only grows
        return None
    shrunk = b.again(node, x, None, b.Min(scales, 1.0), nearest_mode="ceil")
    return b.again(node, shrunk, None, b.Max(scales, 1.0))


def _retyped(b: Builder, node: Node) -> Replacement:
    """Bounds that were float attributes take the type of the data."""
    x = node.inputs[0]
    first = 2 if node.op == "Pad" else 1
    return b.again(node, *node.inputs[:first], *(b.cast(t, x.dtype) if t.name else None for t in node.inputs[first:]))


# For each op: the first opset that no longer needs the adapter, and the adapter.
_EDITS: dict[str, list[tuple[int, Callable[[Builder, Node], None]]]] = {
    **{op: [(13 if op == "ReduceSum" else 18, _to_inputs("axes"))] for op in ops.REDUCTIONS},
    "BatchNormalization": [(9, _batch_norm)],
    "Clip": [(11, _to_inputs("min", "max"))],
    "DFT": [(20, _dft)],
    "Dropout": [(12, _to_inputs("ratio"))],
    "GridSample": [(20, _grid_sample)],
    "HammingWindow": [(29, _hamming)],
    "Pad": [(11, _to_inputs("pads", "value"))],
    "Resize": [(11, _resize_10)],
    "RoiAlign": [(16, _roi_align)],
    "Scan": [(9, _scan_8)],
    "Scatter": [(11, _scatter)],
    "Slice": [(10, _to_inputs("starts", "ends", "axes"))],
    "Split": [(13, _to_inputs("split")), (18, _split_evenly)],
    "Squeeze": [(13, _to_inputs("axes"))],
    "TopK": [(10, _top_k)],
    "Unsqueeze": [(13, _to_inputs("axes"))],
    "Upsample": [(9, _to_inputs("scales")), (11, _resize_10)],
}
_REWRITES: dict[str, tuple[int, Adapter]] = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), (13, _flattened)),
    **dict.fromkeys(("Clip", "Pad"), (11, _retyped)),
    **dict.fromkeys(("GatherND", "ScatterND"), (_NEVER, _long_indices)),
    "BitCast": (_NEVER, _bit_cast),
    "GroupNormalization": (21, _group_norm),
    "Resize": (11, _shrink_then_grow),
    "STFT": (_NEVER, _plain_signal),
}
