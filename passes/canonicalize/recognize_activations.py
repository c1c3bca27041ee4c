"""GELU, HardSwish and HardSigmoid, which exporters write out as arithmetic."""

import math

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite
from qcompiler.rewrites.formulas import (
    both_orders,
    close,
    coefficients,
    linear_form,
    linear_forms,
    scalar_step,
)
from qcompiler.target.target import Context, Stage, graph_pass

_TANH_SLOPE = math.sqrt(2 / math.pi)
# For each form of GELU: its function, and that function's argument as a polynomial in x.
_GELUS = {
    "Erf": ("none", [0, math.sqrt(0.5)]),
    "Tanh": ("tanh", [0, _TANH_SLOPE, 0, 0.044715 * _TANH_SLOPE]),
}


@graph_pass("recognize-activations", Stage.CANONICALIZE, level=1, order=120)
def recognize_activations(graph: Graph, context: Context) -> None:
    """Replace the arithmetic that spells GELU, HardSwish or HardSigmoid with that op, and Swish if it has a row."""
    if "Swish" in context.target.rules:
        rewrite(graph, _swish)
    rewrite(graph, _gated)
    rewrite(graph, _hard_sigmoid)


def _swish(b: Builder, node: Node) -> Replacement:
    """`x * Sigmoid(alpha * x)`."""
    for x, gate in both_orders(node if node.op == "Mul" else None):
        sigmoid = gate.made_by("Sigmoid") if gate.sole_consumer and not gate.pinned else None
        line = coefficients(sigmoid.inputs[0], x) if sigmoid else []
        if len(line) == 2 and line[0] == 0:
            return b.Swish(x, alpha=float(line[1]))
    return None


def _gated(b: Builder, node: Node) -> Replacement:
    """`x * gate(x)`, with constant factors anywhere."""
    if node.op not in ("Mul", "Div") or not node.output.is_float:
        return None
    product, outer, shift = linear_form(node.output)
    for factor, gate in [] if shift else both_orders(product.made_by("Mul")):
        for x, inner, offset in linear_forms(factor):
            if offset == 0 and x.shape == node.output.shape and (found := _gate(gate, x)):
                op, attrs, height = found
                gain = outer * inner * height
                if close(gain, 1):
                    return b.op(op, [x], attrs)
                return None if _is_scaled_next(node) else b.Mul(b.op(op, [x], attrs)[0], gain)
    return None


def _is_scaled_next(node: Node) -> bool:
    step = scalar_step(node.output.sole_consumer)
    return step is not None and not step.shift.any()


def _gate(gate: Tensor, x: Tensor) -> tuple[str, dict[str, str], float] | None:
    """The op and attributes of `x * gate`, and the factor by which the gate is higher than that op's."""
    core, gain, shift = linear_form(gate)
    if (function := core.made_by(*_GELUS)) and close(shift, gain):
        form, argument = _GELUS[function.op]
        if close(coefficients(function.inputs[0], x), argument):
            return "Gelu", {"approximate": form}, 2 * gain
    height = _ramp_height(gate, x)
    return ("HardSwish", {}, height) if height else None


def _ramp_height(ramp: Tensor, x: Tensor) -> float | None:
    """The h for which `ramp` is `h * clip(x / 6 + 1 / 2, 0, 1)`."""
    core, gain, shift = linear_form(ramp)
    node = core.made_by("Clip", "HardSigmoid")
    line = coefficients(node.inputs[0], x) if node else []
    if node is None or len(line) != 2:
        return None
    if node.op == "HardSigmoid":
        line = [line[0] * node.attr("alpha") + node.attr("beta"), line[1] * node.attr("alpha")]
    low, high = (0.0, 1.0) if node.op == "HardSigmoid" else ops.clamp_bounds(node) or (-math.inf, math.inf)
    width = high - low
    if not 0 < width < math.inf or not close(shift, -gain * low):
        return None
    return gain * width if close([line[0] - low, line[1]], [width / 2, width / 6]) else None


def _hard_sigmoid(b: Builder, node: Node) -> Replacement:
    clip = linear_form(node.output)[0].made_by("Clip") if scalar_step(node) else None
    for x, _, _ in linear_forms(clip.inputs[0]) if clip else ():
        if close(_ramp_height(node.output, x) or 0, 1):
            return b.HardSigmoid(x, alpha=1 / 6, beta=0.5)
    return None
