"""The target's table: HTP's kernels, and in float whatever else ONNX Runtime's CPU provider runs."""

from dataclasses import replace

from qcompiler.backend import Node, OpRule, Options, Scale, Target
from qcompiler.backends.qdq.qnn.kernels import ALL, FLOAT, KERNELS, why_on_cpu
from qcompiler.backends.qdq.rules import FUSED_RULES, RULES, at_opset

_RISKS = {"Div": "a divisor may round to zero", "Log": "it is steep near zero", "Sqrt": "it is steep near zero"}
_FINEST_LOGIT = 1e-4  # on finer steps, Softmax loses most of its bits
_WORTH_AN_OPSET = ("Gelu", "RMSNormalization")


def _why_float(node: Node) -> str | None:
    """The CPU moves codes as well as HTP does, but has few integer kernels."""
    on_cpu = FUSED_RULES[node.op]
    if on_cpu.scale is Scale.SAME and not (on_cpu.objects_quantized and on_cpu.objects_quantized(node)):
        return None
    return why_on_cpu(node)


def _rules() -> dict[str, OpRule]:
    rules = {op: replace(rule, precisions=FLOAT) for op, rule in RULES.items() if op != "Rsqrt"}
    for op, kernel in KERNELS.items():
        rules[op] = replace(
            rules[op],
            precisions=kernel.precisions,
            scale=kernel.scale,
            objects_quantized=None if op == "Convert" else _why_float,
            risk=_RISKS.get(op, ""),
            least_input_scale=_FINEST_LOGIT if op == "Softmax" else 0.0,
            per_tensor_weights=ALL if op == "Linear" else frozenset(),
        )
    return rules


QNN_RULES = _rules()


def configure_qnn(target: Target, options: Options) -> Target:
    """One uint8 scale for all of a tensor, unless the user asks for one a channel, which must be int8."""
    per_channel = options.weights == "per-channel"
    scheme = replace(target.scheme, per_channel=per_channel, unsigned_weights=not per_channel)
    return replace(at_opset(target, options, _WORTH_AN_OPSET), scheme=scheme)
