"""Qualcomm's HTP by way of ONNX Runtime's QNN provider: unsigned pairs around nearly every op."""

from dataclasses import replace

import numpy as np

from qcompiler.backend import (
    Context,
    Graph,
    Node,
    OpRule,
    Options,
    Precision,
    Quant,
    Scale,
    Stage,
    Target,
    graph_pass,
)
from qcompiler.backends.qdq.rules import RULES, at_opset

_PRECISIONS = frozenset({Precision.FLOAT, Precision.INT8, Precision.INT16})
_COMPUTED = (
    "Abs Add AveragePool Conv ConvTranspose Convert Div Elu Exp Gelu GlobalAveragePool HardSwish LeakyRelu Linear Log "
    "MatMul Max Min Mul Neg PRelu ReduceMean ReduceSum Sigmoid Softmax Sqrt Sub Tanh"
)
_MOVED = "Pad ReduceMin Resize SpaceToDepth"
_RISKS = {"Div": "a divisor may round to zero", "Log": "it is steep near zero", "Sqrt": "it is steep near zero"}
_NARROWEST_RANGE = 1e-4
_GRIDS_16 = {"Sigmoid": Quant.of(2**-16, 0, np.uint16), "Tanh": Quant.of(2**-15, 2**15, np.uint16)}


def qnn_rules() -> dict[str, OpRule]:
    """Beside what the CPU provider runs in integers, the ops that it does not."""
    rules = {op: replace(rule, precisions=rule.precisions & _PRECISIONS) for op, rule in RULES.items()}
    for scale, names in ((Scale.FREE, _COMPUTED), (Scale.SAME, _MOVED)):
        for op in names.split():
            row = replace(RULES.get(op, OpRule()), precisions=_PRECISIONS, scale=scale, objects_quantized=None)
            rules[op] = replace(row, risk=_RISKS.get(op, ""))
    rules["Linear"] = replace(rules["Linear"], per_tensor_weights=_PRECISIONS)
    return {op: replace(rule, least_input_scale=_NARROWEST_RANGE / 255) for op, rule in rules.items()}


def configure_qnn(target: Target, options: Options) -> Target:
    """One uint8 scale for all of a tensor, unless the user asks for one a channel, which must be int8."""
    per_channel = options.weights == "per-channel"
    scheme = replace(target.scheme, per_channel=per_channel, unsigned_weights=not per_channel)
    rules = dict(at_opset(target, options).rules)
    if options.opset is None:
        rules["Gelu"] = target.rules["Gelu"]  # worth a higher opset here, since its Erf would stay float
    return replace(target, scheme=scheme, rules=rules)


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


def _fix_qparams(graph: Graph, node: Node) -> list[Node]:
    """Give a 16-bit Sigmoid or Tanh the scale that HTP demands. Returns the conversion to its readers' scale."""
    if node.op not in _GRIDS_16 or node.precision is not Precision.INT16:
        return []
    result = node.output
    node.outputs[0] = result.like(graph.tensor_names.fresh(result.name))
    node.output.quant = _GRIDS_16[node.op]
    conversion = Node("Convert", graph.node_names.fresh(node.name), [node.output], [result], {})
    conversion.precision, conversion.reason = node.precision, f"HTP fixes the scale of a 16-bit {node.op}"
    return [conversion]
