from qcompiler.ir import Graph, Node, Quant, Tensor, ops
from qcompiler.ir.rewriting import insert
from qcompiler.quantization.conversions import requantize_input, requantize_output
from qcompiler.quantization.scale_groups import Group, Groups, is_clipped, same_steps, set_qparams, shares_scale, span
from qcompiler.quantization.scale_rules import with_allowed_scale
from qcompiler.target.target import Context, Stage, graph_pass

_INT16_HEADROOM = 2.0  # one bit of sixteen costs less than clipping a value that calibration did not see


@graph_pass("unify-scales", Stage.SCALES, order=70, in_float=True)
def unify_scales(graph: Graph, context: Context) -> None:
    """Give every quantized tensor a scale, and one and the same to all that a kernel copies between."""
    groups = Groups(context)
    before: dict[Node, list[Node]] = {}
    after: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if node.op == "Convert" and shares_scale(node, context):
            groups.join(node.inputs[0], node.output)
        elif shares_scale(node, context):
            after[node] = _free_outputs(graph, node, groups)
            before[node] = _join(graph, node, groups)
    insert(graph, before, after)
    for group in dict.fromkeys(groups[tensor] for tensor in graph.values() if tensor.storage is not None):
        set_qparams(group.members, group.required or _covering(group, context))


def _free_outputs(graph: Graph, node: Node, groups: Groups) -> list[Node]:
    """Most same-scale ops can take their output's scale. One that averages or splits must not see a clipped input."""
    if node.op not in ("AveragePool", "Split") and (node.op != "Resize" or node.attr("mode") == "nearest"):
        return []
    given = groups[node.inputs[0]].required
    apart = [y for y in node.outputs if (wanted := groups[y].required) and not (given and same_steps(given, wanted))]
    return [requantize_output(graph, node, y, "the source's scale for it would clip its input") for y in apart]


def _join(graph: Graph, node: Node, groups: Groups) -> list[Node]:
    """Put the node's tensors in one group. Returns the conversions of the inputs that cannot join it themselves."""
    *others, result = ops.data_tensors(node)
    added = []
    for tensor in dict.fromkeys(reversed(others)):
        reads = tensor.is_activation and tensor in node.inputs
        if not (reads and _would_lose(tensor, result, groups)) and groups.join(tensor, result):
            continue
        if reads:
            added.append(requantize_input(graph, node, tensor, "the source or a kernel dictates another scale here"))
        else:
            tensor.pinned = groups[tensor].required = None
        groups.join(added[-1].output if reads else tensor, result)
    return added


def _would_lose(x: Tensor, result: Tensor, groups: Groups) -> bool:
    """Whether the source's scale for one of the two would be forced on values that it was not chosen for."""
    if result.pinned and groups[result].required:
        return groups[x].required is None and not all(member.sole_consumer for member in groups[x].members)
    qparams = groups[x].required if x.pinned else None
    return qparams is not None and is_clipped(result, qparams, groups.context)


def _covering(group: Group, context: Context) -> Quant:
    """A member that was never observed takes what the others give."""
    spans = [values for tensor in group.members if (values := span(tensor))]
    low, high = min((s.low for s in spans), default=0.0), max((s.high for s in spans), default=0.0)
    dtype = group.members[0].storage
    assert dtype is not None
    if dtype.itemsize == 2 and any(map(_may_grow, group.members)):
        low, high = low * _INT16_HEADROOM, high * _INT16_HEADROOM
    symmetric = context.target.scheme.symmetric or dtype.itemsize == 2
    symmetric = symmetric or any(_must_be_symmetric(tensor, context) for tensor in group.members)
    free = Quant.covering(low, high, dtype, symmetric)
    return with_allowed_scale(free, free.scale, context.target.scheme.activation_scale)


def _may_grow(tensor: Tensor) -> bool:
    """Whether other inputs could take it past what calibration saw."""
    return tensor.observed is not None and not tensor.pinned and not tensor.made_by(*ops.BOUNDED)


def _must_be_symmetric(tensor: Tensor, context: Context) -> bool:
    return any(node.inputs[i] is tensor for node in tensor.outputs for i in context.rule(node).symmetric_inputs)
