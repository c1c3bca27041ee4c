"""GPTQ rounding of weights, and the choice of 7-bit ones where they are faster."""

import numpy as np

from qcompiler.analysis.noise import node_noise
from qcompiler.ir import Array, Graph, Node, Precision, Quant, ops
from qcompiler.ir.annotations import Rounding
from qcompiler.quantization.analyses import SENSITIVITIES, Covariances, Sensitivities
from qcompiler.quantization.costs import multiplies
from qcompiler.quantization.gptq import round_with_feedback
from qcompiler.quantization.weight_scales import natural_qparams
from qcompiler.rewrites.weight_rows import as_rows, from_rows
from qcompiler.support.parallel import lanes_for, side_by_side
from qcompiler.target.target import Context, Stage, graph_pass

_COPIES = 8  # of a layer's weights, that rounding them holds
_LEAST_DAMPING, _DAMPING_PER_INPUT = 0.002, 0.1  # few patches for each input make a poor covariance
_WIDE_BUDGET = 0.02  # the share of multiplies that may keep the slower 8-bit weights for any gain at all
_SEARCHED_WIDE_BUDGET = 0.25
_SAVED_BY_8_BITS = 0.75  # half the step leaves a quarter of the noise
_NOTICEABLE = 0.005  # of the model's noise
_TOLERATED_LOSS = 0.6  # the share of noise that 7-bit weights may add before more layers keep 8 bits


@graph_pass(
    "compensate-rounding",
    Stage.CONDITION,
    level=2,
    order=40,
    needs=(Covariances(), SENSITIVITIES),
    keeps=(Sensitivities,),
)
def compensate_rounding(graph: Graph, context: Context) -> None:
    """Round each layer's weights so that their errors cancel on its real inputs, in 7 bits where that is faster."""
    _compensate(graph, context, 0, _WIDE_BUDGET)


def compensate_thoroughly(graph: Graph, context: Context) -> None:
    Covariances(weighted=True).compute(graph, context)
    _compensate(graph, context, 2, _SEARCHED_WIDE_BUDGET)


def _compensate(graph: Graph, context: Context, sweeps: int, wide_budget: float) -> None:
    def round_all(layers: list[Node]) -> None:
        calls = ((node, natural_qparams(node, context), context, sweeps) for node in layers)
        held = _COPIES * max((node.inputs[1].array.nbytes for node in layers), default=0)
        roundings = context.progress.track("rounding", side_by_side(_rounding, calls, lanes_for(held)), len(layers))
        for rounding, node in zip(roundings, layers):
            node.rounding = rounding

    layers, limit = [node for node in graph.nodes if node.covariance], context.target.scheme.fast_weight_limit
    narrow = [node for node in layers if limit and node.precision is Precision.INT8 and not ops.is_channelwise(node)]
    for node in narrow:
        node.marks["_narrow_weights"] = True
    round_all(layers)
    for node in (wide := _too_noisy(graph, narrow, wide_budget)):
        del node.marks["_narrow_weights"]
    round_all(wide)


def _rounding(node: Node, qparams: Quant, context: Context, sweeps: int) -> Rounding | None:
    """Each group's rows are cut into pieces of inputs, and each piece is one GPTQ problem."""
    assert node.covariance is not None
    rows, moments, covariance = as_rows(node), node.covariance, node.covariance.matrix
    if not (np.isfinite(covariance).all() and np.isfinite(qparams.scale).all()):
        return None
    (groups, outputs), pieces, inputs = rows.shape[:2], len(covariance) // len(rows), covariance.shape[1]
    scale = np.broadcast_to(qparams.scale, groups * outputs)
    by_piece = rows.reshape(groups, outputs, pieces, -1).swapaxes(1, 2)
    unrounded = (by_piece / scale.reshape(groups, 1, outputs, 1)).reshape(-1, outputs, inputs)
    limit = context.target.scheme.fast_weight_limit if node.marks.get("_narrow_weights") else None
    damping = _LEAST_DAMPING + _DAMPING_PER_INPUT * inputs / moments.count
    try:
        codes = round_with_feedback(unrounded, covariance, limit or 127, damping, sweeps)
    except np.linalg.LinAlgError:  # inputs that hardly vary: there is nothing to cancel
        return None

    def sum_over_pieces(values: Array) -> Array:
        return np.asarray(values.reshape(groups, pieces, outputs).sum(1).ravel())

    # A row's error e moves its output by e . mean on average, with the variance e . covariance . e.
    error = codes - unrounded
    mean_error = sum_over_pieces(error @ moments.mean[..., None]) * scale
    sensitivity, noise = node.output.sensitivity, 0.0
    if sensitivity is not None and sensitivity.by_channel.size == groups * outputs:
        variance = sum_over_pieces((error @ covariance * error).sum(2)) * scale**2
        noise = float(sensitivity.by_channel @ variance)
    code_rows = codes.reshape(groups, pieces, outputs, -1).swapaxes(1, 2) + int(qparams.zero_point.flat[0])
    return Rounding(qparams, from_rows(node, code_rows.astype(qparams.dtype)), mean_error, noise)


def _too_noisy(graph: Graph, narrow: list[Node], budget: float) -> list[Node]:
    """The layers that should keep 8 bits."""
    noise = {node: node.rounding.noise if node.rounding else np.inf for node in narrow}
    total = sum(node_noise(graph).values())
    allowance = budget * sum(multiplies(node) for node in graph.nodes)
    excess = _SAVED_BY_8_BITS * sum(value for value in noise.values() if np.isfinite(value))
    tolerated, wide = _TOLERATED_LOSS * (total - excess), []
    for node in sorted(narrow, key=lambda node: -noise[node] / max(multiplies(node), 1)):
        affordable = multiplies(node) <= allowance and noise[node] > _NOTICEABLE * total
        if affordable or excess > tolerated or node.rounding is None:
            wide.append(node)
            allowance, excess = (
                allowance - multiplies(node),
                excess - (_SAVED_BY_8_BITS * noise[node] if node.rounding else 0),
            )
    return wide
