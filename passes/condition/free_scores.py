"""A score that the samples never roused must still be able to rise.

Photos without small objects keep a detector's finest head below a half. A range that ended there would cap every
small object's score, and no check on such photos would show it.
"""

from dataclasses import replace

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.walks import reachable
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.quantization.ranges import SIGMOID_REACH
from qcompiler.target.target import Context, Stage, graph_pass

_CARRIERS = ops.MOVEMENTS | {"MaxPool", "ReduceMax"}
_RARE = 0.1  # where no score passes this, they are chances of rare events, which need their fine steps


def _applies(graph: Graph, context: Context) -> bool:
    return context.options.ranges == "auto"


@graph_pass("free-scores", Stage.CONDITION, level=2, order=75, applies=_applies, keeps=(Sensitivities,))
def free_scores(graph: Graph, context: Context) -> None:
    """Under --ranges auto, let a last Sigmoid's logits reach as far above zero as they went below it."""
    scores, sigmoids = set[Tensor](), _last_sigmoids(graph)
    for sigmoid in sigmoids:
        logits = reachable(sigmoid.inputs, _copied_from)
        if sum(_reach_up_to(each, min(-each.observed.low, SIGMOID_REACH)) for each in logits if each.observed):
            scores.add(sigmoid.output)
    if any(node.output.observed and node.output.observed.high > _RARE for node in sigmoids):
        _free_onward(graph, scores)


def _free_onward(graph: Graph, scores: set[Tensor]) -> None:
    """These scores, their copies and their products may reach 1."""
    for node in graph.nodes:
        is_product = node.op == "Mul" and all(t in scores or _is_a_score(t) for t in node.inputs)
        if (is_product or node.op in _CARRIERS) and scores.intersection(node.inputs):
            scores.update(tensor for tensor in node.outputs if tensor.is_float)
    for tensor in scores:
        _reach_up_to(tensor, 1.0)


def _last_sigmoids(graph: Graph) -> list[Node]:
    """Those that lead to no layer, and gate nothing that they read."""
    layers = filter(ops.is_heavy, graph.nodes)
    inner = set(reachable(layers, lambda node: (tensor.producer for tensor in node.inputs if tensor.producer)))
    return [
        node
        for node in graph.nodes
        if node.op == "Sigmoid"
        and node not in inner
        and not any(node.inputs[0] in reader.inputs for reader in node.output.consumers)
    ]


def _copied_from(tensor: Tensor) -> list[Tensor]:
    node = tensor.made_by(*_CARRIERS)
    return [each for each in node.inputs if each.is_activation] if node else []


def _is_a_score(tensor: Tensor) -> bool:
    return any(each.made_by("Sigmoid") for each in reachable([tensor], _copied_from))


def _reach_up_to(tensor: Tensor, high: float) -> bool:
    """Returns whether that widened its range."""
    if (observed := tensor.observed) is None or observed.firm or not observed.high < high:
        return False
    tensor.observed = replace(observed, high=high)
    return True
