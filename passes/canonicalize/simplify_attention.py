"""What exporters leave around attention's two matrix products, and a runtime need not compute."""

import math

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite
from qcompiler.rewrites.formulas import both_orders, scalar_step
from qcompiler.rewrites.weight_rows import bias_of, scaled_outputs
from qcompiler.target.target import Context, Stage, graph_pass

_LARGEST = float(np.finfo(np.float32).max)
_FARTHEST = 8  # how many nodes are searched upstream


@graph_pass("simplify-attention", Stage.CANONICALIZE, level=1, order=170)
def simplify_attention(graph: Graph, context: Context) -> None:
    """Drop a NaN guard after a Softmax whose mask is finite, and fold the scores' scale into the projections."""
    rewrite(graph, lambda b, node: _idle_guard(node) or _fold_scale(b, node))


def _idle_guard(node: Node) -> Tensor | None:
    """PyTorch writes `Where(IsNaN(p), 0, p)` for rows that are masked with -inf throughout."""
    test = node.inputs[0].made_by("IsNaN") if node.op == "Where" else None
    softmax = test and test.inputs[0].made_by("Softmax")
    if softmax is None or node.inputs[2] is not softmax.output or node.output.shape != softmax.output.shape:
        return None
    scores = softmax.inputs[0]
    for product, mask in both_orders(scores.made_by("Add")):
        if mask.value is not None and mask.rank and softmax.attr("axis") in (-1, scores.rank - 1):
            live = np.isfinite(mask.value.max(axis=-1, initial=-np.inf)).all()
            return softmax.output if live and _mask_size(product) == 0 else None
    return softmax.output if _mask_size(scores) <= _LARGEST else None


def _mask_size(tensor: Tensor, depth: int = _FARTHEST) -> float:
    """A bound on the constants added into a tensor. A matrix product counts as 0: beside a mask, it is small."""
    if tensor.value is not None:
        return float(np.abs(tensor.value).max(initial=0))
    node = tensor.producer
    if node is None or depth == 0:
        return math.inf
    if ops.is_heavy(node):
        return 0
    if (step := scalar_step(node)) and not step.shift.any():
        return abs(float(step.gain.item())) * _mask_size(step.x, depth - 1)
    if node.op in ("Add", "Sub", "Where", *ops.MOVEMENTS):
        sizes = [_mask_size(operand, depth - 1) for operand in ops.data_inputs(node)]
        return sum(sizes) if node.op in ("Add", "Sub") else float(np.max(sizes))
    return math.inf


def _fold_scale(b: Builder, node: Node) -> Replacement:
    step = scalar_step(node)
    layer = _layer_behind(step.x, _FARTHEST) if step and not step.shift.any() and step.gain.item() > 0 else None
    if step is None or layer is None:
        return None
    gain = np.full(layer.inputs[1].extent(0), step.gain.item(), np.float32)
    layer.inputs = [layer.inputs[0], scaled_outputs(b, layer, gain), b.const(bias_of(layer) * gain)]
    layer.origins = (*layer.origins, *node.origins)
    return step.x


def _layer_behind(x: Tensor, depth: int) -> Node | None:
    """A Linear that x is proportional to, and that serves nothing else."""
    node = x.producer
    if node is None or depth == 0 or x.pinned or x.exported or sum(reader.op != "Shape" for reader in x.outputs) > 1:
        return None
    if node.op == "Linear" and ops.has_weights(node):
        return node
    factors = node.inputs if node.op == "MatMul" else node.inputs[:1] if node.op in ops.REARRANGEMENTS else []
    return next(filter(None, (_layer_behind(factor, depth - 1) for factor in factors)), None)
