"""What ONNX Runtime's CPU provider runs, and which ops it fuses with their Q/DQ pairs into integer kernels."""

import operator
from collections.abc import Collection
from dataclasses import replace

import onnx

from qcompiler.backend import (
    Builder,
    Node,
    OpRule,
    Options,
    Precision,
    Ratio,
    Replacement,
    Scale,
    Target,
    UsageError,
    Window,
    ops,
)
from qcompiler.backends.qdq.opsets import INT16_OPSET, NEWEST_OPSET, USUAL_OPSET, fits

# int16 pairs only simulate that precision: the op between them runs in float.
INTEGER = frozenset({Precision.FLOAT, Precision.INT8, Precision.INT16})
WEIGHTED = INTEGER | {Precision.DYNAMIC}
_FUSED = "Add LeakyRelu MatMul Mul Sigmoid Softmax"
_AVERAGE = OpRule(INTEGER, ratio={Precision.INT8: Ratio(most=255)})  # the kernel for whole images fails from 256 up
_RUN_ON_CODES = (
    "Concat DepthToSpace Expand Flatten Gather Identity MaxPool ReduceMax Reshape Slice Split Squeeze Tile Transpose "
    "Unsqueeze Where"
)
# These have kernels, but hide weights that can be quantized, or would raise the opset for nothing.
_DECOMPOSED = "Attention CastLike Dropout Gemm HardSigmoid RotaryEmbedding Swish"
# Unasked, the opset rises for these, rather than write them as many more ops.
_WORTH_AN_OPSET = (
    "AffineGrid BitCast BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Col2Im CumProd DeformConv GridSample Pad "
    "QuantizeLinear DequantizeLinear Resize ScatterElements ScatterND"
)
# It rises for a pool's dilations, but not to 22 for a `ceil_mode` that pads can stand for.
_WORTH_OPSET = dict.fromkeys(_WORTH_AN_OPSET.split(), NEWEST_OPSET) | {"AveragePool": 19, "LpPool": 19}


def _real_floor_mod(node: Node) -> str | None:
    return "only fmod=1 takes floats before opset 28" if node.output.is_float and not node.attr("fmod") else None


def _linear_resize(node: Node) -> str | None:
    return None if node.attr("mode") == "nearest" else "ONNX Runtime interpolates in float"


def _indices(node: Node) -> str | None:
    return "the integer kernel gives no indices" if len(node.outputs) > 1 else None


def _misfused_average(node: Node) -> str | None:
    window = Window.of(node)
    if window.spans != window.kernel:
        return "ONNX Runtime's integer kernel has no dilations"
    overhangs = node.attr("ceil_mode") and any(map(operator.gt, window.ceiled_pads(), window.pads))
    if overhangs and node.attr("count_include_pad"):
        return "ONNX Runtime's integer kernel counts what lies past the pads"
    return None


def _misfused_bias(node: Node) -> str | None:
    exposed = node.input(2) and node.inputs[1].value is None
    return "ONNX Runtime may round its bias to int32, at a scale that overflows" if exposed else None


def _one_slope(node: Node) -> str | None:
    return "one slope makes it a LeakyRelu" if node.inputs[0].is_float and node.inputs[1].scalar is not None else None


def add_bias_apart(b: Builder, node: Node) -> Replacement:
    """For a Conv whose weights are computed, so that their scale cannot be widened for the bias."""
    if not _misfused_bias(node):
        return None
    x, weights, bias = node.inputs
    return b.Add(b.again(node, x, weights), b.reshape(bias, [-1, *[1] * (x.rank - 2)]))


def _rules() -> dict[str, OpRule]:
    rules = {schema.name: OpRule() for schema in onnx.defs.get_all_schemas() if not schema.domain}
    rules |= {"Rsqrt": OpRule(), "Convert": OpRule(INTEGER)}
    rules |= {op: OpRule(INTEGER) for op in _FUSED.split()}
    rules |= {"AveragePool": _AVERAGE, "GlobalAveragePool": _AVERAGE}
    rules |= {op: OpRule(INTEGER, Scale.SAME) for op in (*_RUN_ON_CODES.split(), *ops.CLAMPS)}
    rules |= {"Conv": OpRule(WEIGHTED), "Linear": OpRule(WEIGHTED)}
    rules["ConvTranspose"] = OpRule(frozenset({Precision.FLOAT, Precision.DYNAMIC}))
    rules["MaxPool"] = OpRule(INTEGER, Scale.SAME, objects_quantized=_indices)
    rules["Resize"] = OpRule(INTEGER, Scale.SAME, objects_quantized=_linear_resize)
    rules["Mod"] = OpRule(objects=_real_floor_mod)
    return {op: rule for op, rule in rules.items() if op not in _DECOMPOSED.split()}


RULES = _rules()
# ONNX Runtime also fuses a float op with its neighbours' pairs, so one that its integer kernel gets wrong has to go.
FUSED_RULES = RULES | {
    "AveragePool": replace(_AVERAGE, objects=_misfused_average),
    "Conv": OpRule(WEIGHTED, objects=_misfused_bias),
    "PRelu": OpRule(frozenset({Precision.FLOAT, Precision.INT8}), objects=_one_slope),  # split-prelu writes it in parts
}


def _without_a_cache(node: Node) -> str | None:
    return None if node.input(3) else "it has no cache"


def _apart_from_attention(node: Node) -> str | None:
    return None if all(each.op == _GROUPED_ATTENTION for each in node.output.consumers) else "it serves no cache"


# Only this op updates a cache in place, which onnxruntime-genai counts on.
_GROUPED_ATTENTION = "com.microsoft.GroupQueryAttention"
_CACHE_RULES = {
    _GROUPED_ATTENTION: OpRule(objects=_without_a_cache),
    "com.microsoft.RotaryEmbedding": OpRule(objects=_apart_from_attention),
}


def for_onnx_runtime(target: Target, options: Options) -> Target:
    """A decoder spends its time between small ops, so with weights in blocks the opset rises for its norms."""
    target = at_opset(target, options, ["RMSNormalization"] if options.wants_blocks else ())
    return target if options.standard_ops else replace(target, rules={**target.rules, **_CACHE_RULES})


def at_opset(target: Target, options: Options, worth_an_opset: Collection[str] = ()) -> Target:
    """The target with rows that object to what its opset lacks, so that those nodes are decomposed."""
    asked = options.opset
    narrow = asked is not None and asked < INT16_OPSET
    if narrow and (options.keep_int16 or target.scheme.precision is Precision.INT16):
        raise UsageError(f"int16 needs --opset {INT16_OPSET} or higher")

    def limited(op: str, rule: OpRule) -> OpRule:
        opset = asked or (NEWEST_OPSET if op in worth_an_opset else _WORTH_OPSET.get(op, USUAL_OPSET))

        def objects(node: Node) -> str | None:
            own = rule.objects and rule.objects(node)
            return own or (None if fits(node, opset) else f"ONNX Runtime cannot run this {op} at opset {opset}")

        return replace(rule, objects=objects, precisions=rule.precisions - ({Precision.INT16} if narrow else set()))

    return replace(target, rules={op: limited(op, rule) for op, rule in target.rules.items()})
