"""A scale or a shift rounds nothing if its output's step is the image of its input's, and its constant a whole step."""

import math
from dataclasses import replace

import numpy as np

from qcompiler.analysis.noise import keeps_codes
from qcompiler.ir import Graph, Tensor
from qcompiler.quantization.scale_groups import Group, joined_groups, scales_are_free, set_qparams
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("match-steps", Stage.SCALES, level=1, order=80, applies=scales_are_free)
def match_steps(graph: Graph, context: Context) -> None:
    """Choose the scales around a constant factor or shift so that it adds no rounding of its own."""
    groups = joined_groups(graph, context)
    for node in filter(keeps_codes, graph.nodes):
        x, constant = sorted(node.inputs, key=lambda tensor: tensor.value is not None)
        y, gain = node.output, float(constant.array.item()) if node.op == "Mul" else 1.0
        if _step(y) <= gain * _step(x) and _is_free(groups[y]):
            _widen(groups[y], gain * _step(x))
        elif _step(y) > gain * _step(x) and _is_free(groups[x]) and x.sole_consumer is node:
            _widen(groups[x], _step(y) / gain)
        else:
            continue
        if node.op == "Add":  # what this rounds away, correct-bias gives back in the next layer
            _widen(groups[constant], _step(y) * math.ceil(_step(constant) / _step(y)))


def _step(tensor: Tensor) -> float:
    assert tensor.quant is not None
    return tensor.quant.step


def _is_free(group: Group) -> bool:
    """No other signal shares its scale, and nothing dictates that."""
    return group.required is None and sum(not tensor.made_by("Pad") for tensor in group.members) == 1


def _widen(group: Group, step: float) -> None:
    qparams = group.members[0].quant
    assert qparams is not None
    set_qparams(group.members, replace(qparams, scale=np.array(step, np.float32)))
