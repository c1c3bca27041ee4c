"""Kernels abort, wrap around or leave the delegate when scales are too far apart."""

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.rewriting import insert
from qcompiler.quantization.conversions import requantize_output
from qcompiler.quantization.scale_groups import fixed_qparams, joined_groups, set_qparams
from qcompiler.quantization.scale_rules import with_allowed_scale
from qcompiler.quantization.weight_scales import input_scales
from qcompiler.target.rules import Ratio
from qcompiler.target.target import Context, Stage, graph_pass

_MARGIN = 1.01  # against float32 rounding
_ROUNDS = 50


@graph_pass("widen-scales", Stage.SCALES, order=90)
def widen_scales(graph: Graph, context: Context) -> None:
    """Widen scales until every ratio between a node's inputs and its output is one that its kernel takes."""
    groups = joined_groups(graph, context)
    position: dict[Node | None, int] = {node: index for index, node in enumerate(graph.nodes)}
    after: dict[Node, list[Node]] = {}

    def set_apart(node: Node, least: float) -> None:
        """Widening a product's output would also widen any factor in its group, and so on without end."""
        result = node.output
        if result.quant is None or result.quant.step >= least or node in after:
            return
        if any(position.get(t.producer, -1) < position[node] for t in groups[result].members if t.is_activation):
            after[node] = [requantize_output(graph, node, result, "its kernel needs a coarser scale than its group's")]
            node.output.quant = result.quant

    def widen(tensor: Tensor, least: float, *, needed: bool) -> bool:
        qparams, group = tensor.quant, groups[tensor]
        if qparams is None or qparams.step >= least or (group.required and not needed):
            return False
        if any(fixed_qparams(member, context) for member in group.members):
            return False
        set_qparams(group.members, with_allowed_scale(qparams, least * _MARGIN, context.target.scheme.activation_scale))
        return True

    limited = [(node, context.rule(node)) for node in graph.nodes if node.precision.static and node.op != "Convert"]
    for round_ in range(_ROUNDS):
        changed = False
        for node, rule in limited:
            if rule.least_input_scale:
                changed |= widen(node.inputs[0], rule.least_input_scale, needed=True)
            if (ratio := rule.ratio.get(node.precision)) is None:
                continue
            finest = max(input_scales(node, ratio, context)) / ratio.most
            if ratio.product:
                set_apart(node, finest)
            changed |= widen(node.output, finest, needed=True)
            if round_ < 2:  # the lower limit is only about speed, and chasing both could go on for ever
                for tensor, least in _least_inputs(node, ratio):
                    changed |= widen(tensor, least, needed=False)
        if not changed:
            break
    insert(graph, {}, after)


def _least_inputs(node: Node, ratio: Ratio) -> list[tuple[Tensor, float]]:
    all_qparams = {tensor: tensor.quant.step for tensor in ops.data_inputs(node) if tensor.quant}
    least = ratio.least * (node.output.quant.step if node.output.quant else 0)
    if not ratio.product:
        return [(tensor, least) for tensor in all_qparams]
    if len(all_qparams) != 2:
        return []
    fine, coarse = sorted(all_qparams, key=all_qparams.__getitem__)
    # A constant such as 1/255 gains nothing from a coarser scale, and would lose its value.
    return [(fine, least / all_qparams[coarse])] if fine.value is None else []
