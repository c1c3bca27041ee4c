"""Working around operands that the accelerator refuses, misreads or dies on. They show only once layout is done."""

import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Replacement, Stage, Tensor, graph_pass, rewrite
from qcompiler.backends.tflite.gpu.rules import BINARY, RANK

_SYMMETRIC = {"Add", "And", "Equal", "Max", "Min", "Mul", "Or", "Xor"}
_NEEDS_DATA = {"Conv", "ConvTranspose", "Identity", "Reshape"}
_ONE = (1,) * RANK


@graph_pass("avoid-gpu-faults", Stage.LAYOUT, needed_by=lambda options: f"--target {options.target}")
def avoid_faults(graph: Graph, context: Context) -> None:
    """Respell the constants, repeated operands, slopes and casts that the GPU accelerator gets wrong."""
    if all(tensor.is_static for tensor in graph.values()):
        for respell in (_slopes_by_channel, _finite_padding, _wrapping_casts, _distinct_operands, _computed_constants):
            rewrite(graph, respell)
    for node in graph.nodes:
        node.marks.pop("_float_inputs", None)  # it reads int8 weights as they are, and multiplies in float16 anyway


def _slopes_by_channel(b: Builder, node: Node) -> Replacement:
    if node.op != "PRelu":
        return None
    x, slope = node.inputs
    if slope.value is not None and slope.shape == (*_ONE[1:], x.dims[-1]):
        return None
    if x.value is not None:
        return b.Add(b.Mul(slope, b.Min(x, 0.0)), b.Relu(x))
    return b.Add(b.Relu(x), b.Mul(b.Min(x, 0.0), slope))


def _finite_padding(b: Builder, node: Node) -> Replacement:
    """The value goes into the shader's text, which cannot spell infinity."""
    value = node.input(2) if node.op == "Pad" else None
    if value is None or np.isfinite(value.array).all():
        return None
    return b.again(node, *node.inputs[:2], np.nan_to_num(value.array.astype(np.float16)).astype(np.float32))


def _wrapping_casts(b: Builder, node: Node) -> Replacement:
    """A cast to a narrow integer saturates there, or does nothing."""
    x, dtype = node.inputs[0], node.output.dtype
    if node.op != "Cast" or dtype.kind not in "iu" or dtype.itemsize > 2 or x.is_float or np.can_cast(x.dtype, dtype):
        return None
    low, wide = int(np.iinfo(dtype).min), b.cast(x, np.int32)
    rest = b.Mod(b.Sub(wide, low) if low else wide, 2 ** (8 * dtype.itemsize))
    return b.cast(b.Add(rest, low) if low else rest, dtype)


def _distinct_operands(b: Builder, node: Node) -> Replacement:
    if node.op not in {*BINARY, "Where"} - {"Add", "Mul"} or len(set(node.inputs)) == len(node.inputs):
        return None

    def copy(x: Tensor) -> Tensor:
        return b.Not(b.Not(x)) if x.dtype == np.bool_ else b.Mul(x, 1)

    operands = [copy(t) if t in node.inputs[:i] and t.value is None else t for i, t in enumerate(node.inputs)]
    return b.again(node, *operands)


def _computed_constants(b: Builder, node: Node) -> Replacement:
    """Some operands cannot be constants, and integers that are not one number are taken for the second operand."""
    for position, tensor in enumerate(node.inputs):
        if tensor.value is None or not b.graph.inputs:
            continue
        swapped = node.op in BINARY - _SYMMETRIC and not tensor.is_float and tensor.scalar is None
        if position == 0 and (swapped or node.op in _NEEDS_DATA):
            node.inputs[0] = _computed(b, tensor)
        elif node.op in BINARY and tensor.dtype == np.bool_ and tensor.scalar is not None:
            node.inputs[position] = _computed(b, tensor)
    if not b.nodes:
        return None
    b.nodes.append(node.like(node.name, node.inputs, [node.output.like(b.fresh("result"))]))
    return b.nodes[-1].output


def _computed(b: Builder, constant: Tensor) -> Tensor:
    """The constant, selected by a condition that holds whatever an input's first element is."""
    source = min(b.graph.inputs, key=lambda tensor: (tensor.quant is not None, tensor.rank > RANK, tensor.typical_size))
    row = b.reshape(source, [*_ONE[1:], source.typical_size])
    first = b.cast(b.slice(row, RANK - 1, 0, 1), np.bool_)
    value = constant.array.reshape(constant.static_shape if constant.rank == RANK else (*_ONE[1:], -1))
    value = value.astype(np.float32 if constant.is_float else np.int32)
    repeats = b.const(value.shape, np.int64)
    always = b.cast(b.Tile(b.cast(b.Or(first, b.Not(first)), np.int32), repeats), np.bool_)
    return b.cast(b.Where(always, value, value.dtype.type(0)), constant.dtype)
