"""TensorRT's explicit quantization: symmetric int8 pairs before weighted ops and on residuals, and float biases."""

from dataclasses import replace

from qcompiler.backend import (
    Builder,
    Context,
    Graph,
    Node,
    OpRule,
    Options,
    Precision,
    Replacement,
    Stage,
    Target,
    Tensor,
    UsageError,
    graph_pass,
    ops,
    rewrite,
)
from qcompiler.backends.qdq.rules import RULES, at_opset

_FLOAT = frozenset({Precision.FLOAT})
_INT8 = _FLOAT | {Precision.INT8}


def _not_residual(node: Node) -> str | None:
    fused = all(tensor.is_activation for tensor in node.inputs) and any(map(_from_heavy_op, node.inputs))
    return None if fused else "TensorRT gains only from a quantized residual that joins a convolution or matmul"


def _from_heavy_op(tensor: Tensor) -> bool:
    return tensor.producer is not None and ops.is_heavy(tensor.producer)


def tensorrt_rules() -> dict[str, OpRule]:
    """Other ops are float here: TensorRT moves the pairs across them and fuses them as it sees fit."""
    rules = {op: replace(rule, precisions=_FLOAT) for op, rule in RULES.items()}
    for op in ("Conv", "ConvTranspose", "Convert", "Linear", "MatMul"):
        rules[op] = replace(RULES[op], precisions=_INT8, objects_quantized=None)
    rules["Add"] = replace(RULES["Add"], precisions=_INT8, objects_quantized=_not_residual)
    return rules


def configure_tensorrt(target: Target, options: Options) -> Target:
    if options.pixel_input or "uint8" in (options.io, options.input_type, options.output_type):
        raise UsageError("TensorRT dequantizes only int8, so --pixel-input and uint8 types cannot apply")
    return at_opset(target, options)


@graph_pass("place-pairs", Stage.EXPORT, needed_by=lambda options: "TensorRT")
def place_pairs(graph: Graph, context: Context) -> None:
    """Keep only the Q/DQ pairs that TensorRT wants, and store biases in float."""
    paired = {*graph.inputs, *graph.outputs, *(tensor for node in graph.nodes for tensor in _paired_inputs(node))}
    for node in graph.nodes:
        for tensor in set(node.outputs) - paired:
            tensor.quant = None
        if node.op in ops.OUTPUT_CHANNEL_AXIS and (bias := node.input(2)) and bias.quant:
            bias.value, bias.quant = bias.quant.dequantize(bias.array), None
    rewrite(graph, _drop_idle_conversion)


def _paired_inputs(node: Node) -> list[Tensor]:
    """A pair between a convolution and its Add would keep TensorRT from fusing the two."""
    if not node.precision.static or node.op == "Convert":
        return []
    fused = next(filter(_from_heavy_op, node.inputs), None) if node.op == "Add" else None
    return [tensor for tensor in node.inputs if tensor is not fused]


def _drop_idle_conversion(b: Builder, node: Node) -> Replacement:
    return node.inputs[0] if node.op == "Convert" and not any(tensor.quant for tensor in node.tensors) else None
