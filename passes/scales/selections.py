"""Max, Min and Where need one scale, but only what they pick has to fit in it: the rest may saturate."""

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.annotations import Range
from qcompiler.ir.rewriting import insert
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.quantization.conversions import requantize_input
from qcompiler.quantization.scale_groups import Group, joined_groups, required_qparams, shares_scale, span
from qcompiler.target.target import Context, Stage, graph_pass

_PICKING = ("Max", "Min", "Where")
_FAR = 2.0  # from one bit of the shared scale on, a conversion costs less than sharing does
_STEEPEST = 2.0**14  # a steeper conversion could overflow 32 bits


@graph_pass("separate-operands", Stage.SCALES, order=50, keeps=(Sensitivities,))
def separate_operands(graph: Graph, context: Context) -> None:
    """Give a Max, Min or Where the scale of its result, however much larger or smaller an operand is."""
    picking = [node for node in graph.nodes if node.op in _PICKING and shares_scale(node, context)]
    groups, before = joined_groups(graph, context, apart=set(picking)), dict[Node, list[Node]]()
    for node in reversed(picking):
        result = node.output.observed
        if result is None or node.output.pinned or not _width([result]):
            continue
        for tensor in dict.fromkeys(ops.data_inputs(node)):
            own = [values for member in groups[tensor].members if (values := span(member))]
            shared = _width([result, *own])
            if shared > _FAR * _width([result]) and tensor.value is not None:
                node.marks["_saturating"] = True
            elif shared > _FAR * _width([result]):
                before.setdefault(node, []).extend(_saturate(graph, node, tensor, groups[tensor], context))
            elif shared > _FAR * _width(own) and tensor.value is None and not _only_feeds(groups[tensor]):
                reason = "its other readers need a finer scale than this one"
                before.setdefault(node, []).append(requantize_input(graph, node, tensor, reason))
    insert(graph, before)


def _width(spans: list[Range]) -> float:
    return max([0.0, *(each.high for each in spans)]) - min([0.0, *(each.low for each in spans)])


def _only_feeds(group: Group) -> bool:
    return all(member.sole_consumer for member in group.members)


def _saturate(graph: Graph, node: Node, tensor: Tensor, group: Group, context: Context) -> list[Node]:
    """Bring an operand into the result's range. Returns the conversions that this takes."""
    result = node.output.observed
    assert result is not None
    wanted, width = Range(result.low, result.high), _width([values for t in group.members if (values := span(t))])
    copies = _private_copies(tensor, context)
    for copy in copies:
        copy.observed = wanted
    source = copies[-1].producer if copies else None
    if source and len(copies) == len(group.members) and not context.rule(source).ratio:  # no kernel will widen it
        return []
    added = list[Node]()
    while not added or added[-1].output.observed is not wanted:
        added.append(requantize_input(graph, node, tensor, "it reaches far past what is picked from it"))
        tensor, width = added[-1].output, width / _STEEPEST
        tensor.observed = wanted if width <= _width([wanted]) else Range(-width / 2, width / 2)
    return added


def _private_copies(tensor: Tensor, context: Context) -> list[Tensor]:
    """The tensor and those that it only repeats, as far back as nothing else reads them."""
    copies = []
    while tensor.sole_consumer and tensor.value is None and not required_qparams(tensor, context):
        copies.append(tensor)
        node = tensor.made_by(*ops.REARRANGEMENTS, *ops.CLAMPS)
        if node is None:
            break
        tensor = node.inputs[0]
    return copies
