"""Reading a quantized source: its scales become pins on a float graph."""

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Quant, Replacement, Tensor, ops, rewrite
from qcompiler.ir.rewriting import redirect
from qcompiler.rewrites.constants import fold_node
from qcompiler.support.errors import Unsupported
from qcompiler.target.target import Context, Stage, graph_pass

_ACTIVATION_TYPES = (np.int8, np.uint8, np.int16, np.uint16)
_ON_CODES = ops.MOVEMENTS | {"MaxPool", "Resize"}


@graph_pass("import-qdq", Stage.CANONICALIZE, order=60)
def import_qdq(graph: Graph, context: Context) -> None:
    """Turn a source's Q/DQ pairs into pinned scales. Each pair leaves a Clip, since it may stand for a Relu."""
    if not any(node.op == "DequantizeLinear" for node in graph.all_nodes()):
        return

    def read(b: Builder, node: Node) -> Replacement:
        if node.op != "DequantizeLinear":
            return fold_node(b, node)
        codes, quant = node.inputs[0], _qparams(node)
        if codes.value is not None:
            return _real_constant(b, codes.value, quant)
        if quant.axis is not None or quant.dtype not in _ACTIVATION_TYPES:
            return None
        real = _real_source(b, codes, quant)
        graph.prequantized |= real is not None
        return real

    for tensor in graph.inputs:
        _annotate_input(graph, tensor)
    rewrite(graph, read, revisit=True)
    coded = [tensor for tensor in graph.outputs if not tensor.is_float]
    rewrite(graph, _annotate_output, bodies=False)
    graph.source_codes = {tensor.name: tensor.pinned for tensor in coded if tensor.pinned and tensor.is_float}
    _pin_upstream(graph)


def _pin_upstream(graph: Graph) -> None:
    """What leads only to a pinned tensor can be made on its scale."""
    for node in reversed(graph.nodes):
        x, qparams = node.input(0), node.output.pinned
        if x and x.is_activation and not x.exported and all(_keeps_qparams(reader, qparams) for reader in x.outputs):
            x.pinned = x.pinned or qparams


def _keeps_qparams(node: Node, qparams: Quant | None) -> bool:
    return node.op in ops.CLAMPS | ops.REARRANGEMENTS and qparams is not None and qparams.same(node.output.pinned)


def _qparams(node: Node) -> Quant:
    scale, zero = node.inputs[1].array, node.input(2)
    codes = node.output if node.op == "QuantizeLinear" else node.inputs[0]
    if node.attr("block_size") or codes.dtype.kind not in "iu" or codes.dtype.isbuiltin != 1:
        raise Unsupported("blocks and sub-byte types are dequantized by arithmetic")
    axis = None if scale.size == 1 else node.attr("axis") % codes.rank
    return Quant.of(scale, zero.array if zero else 0, codes.dtype, axis)


def _real_constant(b: Builder, codes: Array, quant: Quant) -> Tensor:
    constant = b.const(quant.dequantize(codes))
    constant.pinned = quant if quant.dtype.itemsize == 1 else None
    return constant


def _real_source(b: Builder, codes: Tensor, quant: Quant) -> Tensor | None:
    """The float tensor behind these codes, through ops that only move them."""
    node = codes.producer
    if node is None:
        return None if codes.value is None else _real_constant(b, codes.value, quant)
    if node.op == "QuantizeLinear":
        if not _qparams(node).same(quant):
            return None
        real = b.Clip(node.inputs[0], *quant.bounds)
    elif node.op in _ON_CODES and not (node.op == "MaxPool" and node.wants(1)):
        operands = node.operands
        for position in range(len(operands)) if node.op == "Concat" else [0]:
            operands[position] = _real_source(b, node.inputs[position], quant)
            if operands[position] is None:
                return None
        if node.op == "Pad":  # left out, its value is the code 0
            fill = node.input(2) or b.const(0, codes.dtype)
            operands[2:3] = [b.const(quant.dequantize(fill.array))]
        real = b.op(node.op, operands, node.attrs, len(node.outputs))[node.outputs.index(codes)]
    else:
        return None
    real.pinned = quant
    return real


def _annotate_input(graph: Graph, codes: Tensor) -> None:
    """An 8-bit input that is only dequantized is a real-valued input, stored as its codes."""
    node = codes.sole_consumer
    if node is None or node.op != "DequantizeLinear" or codes is not node.inputs[0] or codes.dtype.itemsize != 1:
        return
    try:
        quant = _qparams(node)
    except Unsupported:
        return
    if quant.axis is None and not node.output.exported:
        real = node.output
        node.detach()
        codes.pinned, codes.storage, codes.dtype = quant, codes.dtype, real.dtype
        redirect(real, codes)
        graph.prequantized = True


def _annotate_output(b: Builder, node: Node) -> Replacement:
    """Likewise, 8-bit codes that only leave the graph are a real-valued output."""
    codes = node.output
    if not (node.op == "QuantizeLinear" and codes.exported and not codes.outputs and b.graph.prequantized):
        return None
    quant = _qparams(node)
    if quant.axis is not None or quant.dtype.itemsize != 1 or not node.inputs[0].is_float:
        return None
    codes.pinned, codes.storage = quant, quant.dtype
    return b.Clip(node.inputs[0], *quant.bounds)
