"""Working around what the accelerator refuses, misreads or dies on, where that shows only once layout is done."""

import numpy as np

from qcompiler.backend import (
    Builder,
    Context,
    Graph,
    Node,
    Precision,
    Replacement,
    Stage,
    Tensor,
    graph_pass,
    rewrite,
)
from qcompiler.backends.tflite.gpu.decompositions import with_borders
from qcompiler.backends.tflite.gpu.rules import BINARY, COPYABLE, RANK

_SYMMETRIC = {"Add", "And", "Equal", "Max", "Min", "Mul", "Or", "Xor"}
_VIEWS = {"Identity", "Reshape"}
_ONE = (1,) * RANK


@graph_pass("avoid-gpu-faults", Stage.LAYOUT, needed_by=lambda options: f"--target {options.target}")
def avoid_faults(graph: Graph, context: Context) -> None:
    """Respell the pads, slopes, casts, constants and shared tensors that the GPU accelerator gets wrong."""
    if not all(tensor.is_static for tensor in graph.values()):  # the check refuses these
        return
    for respell in (_slopes_by_channel, _unmerged_padding, _finite_padding, _unit_strides, _wrapping_casts):
        rewrite(graph, respell)
    rewrite(graph, _unmerged_zeros)
    rewrite(graph, _distinct_operands)
    rewrite(graph, _computed_constants)
    _own_outputs(graph)
    for node in graph.nodes:
        node.marks.pop("_float_inputs", None)  # it reads int8 weights as they are, and multiplies in float16 anyway


def _slopes_by_channel(b: Builder, node: Node) -> Replacement:
    if node.op != "PRelu":
        return None
    x, slope = node.inputs
    if slope.value is not None and slope.shape == (*_ONE[1:], x.dims[-1]):
        return None
    return b.Add(b.Relu(x), b.Mul(b.Min(x, 0.0), slope))


def _unmerged_padding(b: Builder, node: Node) -> Replacement:
    """The accelerator merges a Pad into these readers, whose own padding is zeros or is left out of the window."""
    if node.op != "Pad" or node.attr("mode") != "constant":
        return None
    value = node.input(2)
    misread = {"Add", "AveragePool"}
    misread |= set() if "_saturating" in node.marks else {"MaxPool"}
    misread |= {"Conv"} if value and value.scalar else set()
    return with_borders(b, node) if any(reader.op in misread for reader in node.output.consumers) else None


def _unmerged_zeros(b: Builder, node: Node) -> Replacement:
    """It takes a Concat of one tensor and zeros for a Pad, and merges that likewise."""
    if node.op != "Concat" or len(node.inputs) != 2 or not node.output.is_float:
        return None
    pads = any(tensor.value is not None and not tensor.value.any() for tensor in node.inputs)
    misread = any(reader.op in ("Add", "AveragePool", "MaxPool") for reader in node.output.consumers)
    return _copy(b, _on(b, node, list(node.inputs))) if pads and misread else None


def _finite_padding(b: Builder, node: Node) -> Replacement:
    """With an infinite value, it writes nothing."""
    value = node.input(2) if node.op == "Pad" else None
    if value is None or np.isfinite(value.array).all():
        return None
    return b.again(node, *node.inputs[:2], np.nan_to_num(value.array.astype(np.float16)).astype(np.float32))


def _unit_strides(b: Builder, node: Node) -> Replacement:
    """With int8 weights, it takes a pointwise convolution for a product, and ignores the strides."""
    strides = node.attr("strides", [1, 1]) if node.op == "Conv" and node.precision is Precision.DYNAMIC else [1, 1]
    if max(strides) == 1 or node.inputs[1].dims[2:] != (1, 1):
        return None
    x = node.inputs[0]
    sampled = b.Slice(x, [0] * RANK, x.static_shape, range(RANK), [1, *strides, 1])
    result = _on(b, node, [sampled, *node.inputs[1:]])
    b.nodes[-1].attrs["strides"] = [1, 1]
    return result


def _wrapping_casts(b: Builder, node: Node) -> Replacement:
    """A cast to a narrower integer keeps the high bits there."""
    x, dtype = node.inputs[0], node.output.dtype
    if node.op != "Cast" or dtype.kind not in "iu" or dtype.itemsize > 2 or x.is_float or np.can_cast(x.dtype, dtype):
        return None
    low, wide = int(np.iinfo(dtype).min), b.cast(x, np.int32)
    rest = b.Mod(b.Sub(wide, low) if low else wide, 2 ** (8 * dtype.itemsize))
    return b.cast(b.Add(rest, low) if low else rest, dtype)


def _distinct_operands(b: Builder, node: Node) -> Replacement:
    varying = [tensor for tensor in node.inputs if tensor.name and tensor.value is None]
    if node.op in ("Add", "Concat", "Mul") or len(set(varying)) == len(varying):
        return None
    operands = list(node.inputs)
    return _on(b, node, [_copy(b, t) if t in operands[:i] and t.value is None else t for i, t in enumerate(operands)])


def _computed_constants(b: Builder, node: Node) -> Replacement:
    """Some operands cannot be constants. Constant integers that are not one number count as the second operand."""

    unfolded = all(tensor.value is not None for tensor in node.inputs) and node.inputs[0].rank in (0, RANK)

    def must_vary(position: int, tensor: Tensor) -> bool:
        if unfolded:
            return position == 0 or node.op in BINARY
        if node.op in BINARY and tensor.dtype == np.bool_:
            return tensor.scalar is not None
        swapped = node.op in BINARY - _SYMMETRIC and not tensor.is_float and tensor.scalar is None
        return position == 0 and (swapped or node.op in {*_VIEWS, "Conv", "ConvTranspose"})

    positions = [i for i, tensor in enumerate(node.inputs) if tensor.value is not None and must_vary(i, tensor)]
    if not positions or not b.graph.inputs:
        return None
    return _on(b, node, [_computed(b, t) if i in positions else t for i, t in enumerate(node.inputs)])


def _computed(b: Builder, constant: Tensor) -> Tensor:
    """The constant on four axes, selected by a condition that holds whatever an input's first element is."""
    source = min(b.graph.inputs, key=lambda tensor: (tensor.quant is not None, tensor.rank > RANK, tensor.typical_size))
    first = b.cast(b.slice(b.reshape(source, [*_ONE[1:], source.typical_size]), RANK - 1, 0, 1), np.bool_)
    value = constant.array.reshape(constant.static_shape if constant.rank == RANK else (*_ONE[1:], -1))
    value = value.astype(np.float32 if constant.is_float else np.int32)
    always = b.cast(b.Tile(b.cast(b.Or(first, b.Not(first)), np.int32), value.shape), np.bool_)
    return b.cast(b.Where(always, value, value.dtype.type(0)), constant.dtype)


def _own_outputs(graph: Graph) -> None:
    """The accelerator fuses away an output that other ops read too, and leaves it unwritten."""
    nodes = []
    for node in graph.nodes:
        b, x = Builder(graph, node), node.inputs[0]
        if node.op in _VIEWS and node.output.exported and x.producer and x.sole_consumer is None and _copyable(x):
            node.inputs[0] = _copy(b, x)
        b.nodes.append(node)
        for position, result in enumerate(list(node.outputs)):
            if result.exported and result.consumers and _copyable(result):
                node.outputs[position] = inner = result.like(b.fresh("shared"))
                for reader in result.consumers:
                    reader.inputs = [inner if tensor is result else tensor for tensor in reader.inputs]
                _copy(b, inner)
                b.nodes[-1].outputs[0] = result
        nodes += b.nodes
    graph.nodes = nodes


def _copyable(x: Tensor) -> bool:
    return x.stored_dtype in COPYABLE and x.rank <= RANK


def _copy(b: Builder, x: Tensor) -> Tensor:
    """By arithmetic, since the accelerator drops a Reshape that changes nothing."""
    copy = b.Not(b.Not(x)) if x.dtype == np.bool_ else b.Mul(x, 1)
    b.nodes[-1].precision = Precision.FLOAT  # and not that of a layer with int8 weights
    return copy


def _on(b: Builder, node: Node, operands: list[Tensor]) -> Tensor:
    """The node on other operands. A Builder could not infer its shape, if layout has changed its axes."""
    b.nodes.append(node.like(node.name, operands, [node.output.like(b.fresh("result"))]))
    return b.nodes[-1].output
