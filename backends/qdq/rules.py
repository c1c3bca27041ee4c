"""What ONNX Runtime's CPU provider runs, and which ops it fuses with their Q/DQ pairs into integer kernels."""

import onnx

from qcompiler.backend import Node, OpRule, Precision, Scale, ops

# int16 pairs only simulate that precision: the op between them runs in float.
INTEGER = frozenset({Precision.FLOAT, Precision.INT8, Precision.INT16})
WEIGHTED = INTEGER | {Precision.DYNAMIC}
_FUSED = "Add AveragePool GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax"
_RUN_ON_CODES = (
    "Concat DepthToSpace Expand Flatten Gather Identity MaxPool ReduceMax Reshape Slice Split Squeeze Tile Transpose "
    "Unsqueeze Where"
)
# These have kernels, but hide weights that can be quantized, or would raise the opset for nothing.
_DECOMPOSED = "Attention CastLike Dropout Gemm HardSigmoid RotaryEmbedding Swish"


def _linear_resize(node: Node) -> str | None:
    return None if node.attr("mode") == "nearest" else "ONNX Runtime interpolates in float"


def _indices(node: Node) -> str | None:
    return "the integer kernel gives no indices" if len(node.outputs) > 1 else None


def _rules() -> dict[str, OpRule]:
    rules = {schema.name: OpRule() for schema in onnx.defs.get_all_schemas() if not schema.domain}
    rules |= {"Rsqrt": OpRule(), "Convert": OpRule(INTEGER)}
    rules |= {op: OpRule(INTEGER) for op in _FUSED.split()}
    rules |= {op: OpRule(INTEGER, Scale.SAME) for op in (*_RUN_ON_CODES.split(), *ops.CLAMPS)}
    rules |= {"Conv": OpRule(WEIGHTED), "Linear": OpRule(WEIGHTED)}
    rules["ConvTranspose"] = OpRule(frozenset({Precision.FLOAT, Precision.DYNAMIC}))
    rules["MaxPool"] = OpRule(INTEGER, Scale.SAME, objects_quantized=_indices)
    rules["Resize"] = OpRule(INTEGER, Scale.SAME, objects_quantized=_linear_resize)
    return {op: rule for op, rule in rules.items() if op not in _DECOMPOSED.split()}


RULES = _rules()
