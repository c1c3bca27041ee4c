"""How HTP wants integers stored."""

import numpy as np

from qcompiler.backend import Builder, Context, Graph, Node, Precision, Quant, Replacement, Stage, graph_pass, rewrite

_GRIDS_16 = {"Sigmoid": Quant.of(2**-16, 0, np.uint16), "Tanh": Quant.of(2**-15, 2**15, np.uint16)}


@graph_pass("store-unsigned", Stage.EXPORT, needed_by=lambda options: "HTP")
def store_unsigned(graph: Graph, context: Context) -> None:
    """Store activations and 16-bit values unsigned, and give Sigmoid and Tanh the scales that HTP demands."""
    for tensor in graph.values():
        in_interface = tensor.exported or tensor in graph.inputs
        if tensor.quant and not in_interface and (tensor.is_activation or tensor.quant.dtype == np.int16):
            signed, tensor.quant = tensor.quant, tensor.quant.stored_as(f"u{tensor.quant.dtype.itemsize}")
            if tensor.value is not None:
                tensor.value = tensor.quant.quantize(signed.dequantize(tensor.value))
    graph.nodes = [each for node in graph.nodes for each in (node, *_fix_qparams(graph, node))]
    rewrite(graph, _skip_idle_conversion)


def _skip_idle_conversion(b: Builder, node: Node) -> Replacement:
    """One between uint8 and int8 now changes nothing, and would keep the runtime from moving its transposes."""
    source = node.inputs[0] if node.op == "Convert" else None
    if source is None or source.quant is None or not source.quant.same(node.output.quant):
        return None
    inner = source.made_by("Convert")
    if node.output.exported:
        return b.Convert(inner.inputs[0]) if inner else None
    return source


def _fix_qparams(graph: Graph, node: Node) -> list[Node]:
    """Give a 16-bit Sigmoid or Tanh the scale that HTP demands. Returns the conversion to its readers' scale."""
    if node.op not in _GRIDS_16 or node.precision is not Precision.INT16:
        return []
    result = node.output
    node.outputs[0] = result.like(graph.tensor_names.fresh(result.name))
    node.output.quant = _GRIDS_16[node.op]
    conversion = Node("Convert", graph.node_names.fresh(node.name), [node.output], [result], {})
    conversion.origins = node.origins
    conversion.precision, conversion.reason = node.precision, f"HTP fixes the scale of a 16-bit {node.op}"
    return [conversion]
