"""TensorRT's explicit quantization: symmetric int8 pairs before weighted ops and on residuals, and float biases."""

from dataclasses import replace

import numpy as np

from qcompiler.backend import (
    Artifact,
    Builder,
    Context,
    Graph,
    Node,
    OpRule,
    Options,
    Pass,
    Placement,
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
from qcompiler.backends.qdq.tensorrt.half import HALF_SCALES_OPSET

_FLOAT = frozenset({Precision.FLOAT})
_INT8 = _FLOAT | {Precision.INT8}
_IN_A_TRANSFORMER = "it is a Linear layer of a transformer"
_LOUDEST = 4.0  # of a layer's input channels, over the median one: beyond, most channels lose over two bits
# Its ONNX parser has no importer for these, so they are rewritten or refused.
_LACKED = (
    "BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Col2Im Compress ConvInteger Det DFT MatMulInteger MaxUnpool "
    "Unique"
)


def _not_residual(node: Node) -> str | None:
    fused = all(tensor.is_activation for tensor in node.inputs) and any(map(_from_heavy_op, node.inputs))
    return None if fused else "TensorRT gains only from a quantized residual that joins a convolution or matmul"


def _from_heavy_op(tensor: Tensor) -> bool:
    return tensor.producer is not None and ops.is_heavy(tensor.producer)


def tensorrt_rules() -> dict[str, OpRule]:
    """Other ops are float here: TensorRT moves the pairs across them and fuses them as it sees fit."""
    rules = {op: replace(rule, precisions=_FLOAT) for op, rule in RULES.items() if op not in _LACKED.split()}
    for op in ("Conv", "ConvTranspose", "Convert", "Linear", "MatMul"):
        rules[op] = replace(RULES[op], precisions=_INT8, objects_quantized=None)
    # An embedding table is not read whole, and counted so it would make the layers' time look like nothing.
    rules["Gather"] = replace(rules["Gather"], cost={Precision.DYNAMIC: 0.0, Precision.FLOAT: 0.0})
    rules["Add"] = replace(RULES["Add"], precisions=_INT8, objects_quantized=_not_residual)
    return rules


def configure_tensorrt(target: Target, options: Options) -> Target:
    if options.pixel_input or "uint8" in (options.io, options.input_type, options.output_type):
        raise UsageError("TensorRT dequantizes only int8, so --pixel-input and uint8 types cannot apply")
    return at_opset(target, options)


def configure_half(target: Target, options: Options) -> Target:
    if options.opset is not None and options.opset < HALF_SCALES_OPSET:
        raise UsageError(f"Q/DQ pairs in float16 need --opset {HALF_SCALES_OPSET} or higher")
    return configure_tensorrt(target, options)


def sparing_linear_layers(plan_transformers: Pass) -> Pass:
    """The standard pass raises a whole transformer, and here that is to float. NVIDIA quantizes its Linear layers."""

    def run(graph: Graph, context: Context) -> None:
        layers = [n for n in graph.nodes if n.op == "Linear" and n.precision.static and not n.output.exported]
        plan_transformers.run(graph, replace(context, notes=[]))
        if raised := [node for node in layers if not node.precision.static]:
            context.notes.append("of a transformer, only the Linear layers are quantized, as NVIDIA advises")
        for node in raised:
            node.precision, node.reason = Precision.INT8, _IN_A_TRANSFORMER

    return replace(plan_transformers, run=run)


@graph_pass("spare-outlying-layers", Stage.CONDITION, level=2)
def spare_outlying_layers(graph: Graph, context: Context) -> None:
    """Leave in float each Linear layer of a transformer whose input has outliers that smoothing did not reach."""
    for node in graph.nodes:
        if node.reason == _IN_A_TRANSFORMER and node.channels:
            peaks = np.maximum(node.channels.high, -node.channels.low)
            if peaks.max() > _LOUDEST * np.median(peaks):
                node.precision, node.reason = Precision.FLOAT, "a few channels of its input dwarf the rest"


def place(artifact: Artifact, graph: Graph, context: Context) -> Placement:
    """What its parser lacks was rewritten or refused, and one engine runs the rest."""
    count = sum(node.op != "Convert" for node in graph.nodes)
    return Placement("the GPU", False, 1, count, notes=("only simulated: TensorRT has not built or run this file",))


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
    if not any(ops.is_heavy(node) and node.precision.static for node in graph.nodes):
        context.warn("no convolution or matmul has a Q/DQ pair, so TensorRT will run the whole model in float")


def _paired_inputs(node: Node) -> list[Tensor]:
    """A pair between a convolution and its Add would keep TensorRT from fusing the two."""
    if not node.precision.static or node.op == "Convert":
        return []
    fused = next(filter(_from_heavy_op, node.inputs), None) if node.op == "Add" else None
    return [tensor for tensor in node.inputs if tensor is not fused]


def _drop_idle_conversion(b: Builder, node: Node) -> Replacement:
    return node.inputs[0] if node.op == "Convert" and not any(tensor.quant for tensor in node.tensors) else None
