"""GPTQ rounding of weights, and the choice of 7-bit ones where they are faster."""

import numpy as np

from qcompiler.analysis.covariances import Moments, gather_moments
from qcompiler.analysis.noise import node_noise
from qcompiler.ir import Array, Graph, Node, Precision, ops
from qcompiler.ir.annotations import Rounding
from qcompiler.quantization.analyses import SENSITIVITIES, Sensitivities
from qcompiler.quantization.costs import multiplies
from qcompiler.quantization.gptq import round_with_feedback
from qcompiler.quantization.weight_scales import natural_qparams
from qcompiler.rewrites.weight_rows import as_rows, from_rows
from qcompiler.target.target import Context, Stage, graph_pass

_MOST_DYNAMIC_WEIGHTS = 5e7  # past this, a transformer's layers take minutes and gain little
_LEAST_DAMPING, _DAMPING_PER_INPUT = 0.002, 0.1  # few patches for each input make a poor covariance
_WIDE_BUDGET = 0.02  # the share of multiplies that may keep the slower 8-bit weights for any gain at all
_SEARCHED_WIDE_BUDGET = 0.25
_SAVED_BY_8_BITS = 0.75  # half the step leaves a quarter of the noise
_NOTICEABLE = 0.005  # of the model's noise
_TOLERATED_LOSS = 0.6  # the share of noise that 7-bit weights may add before more layers keep 8 bits


@graph_pass("compensate-rounding", Stage.CONDITION, level=2, order=40, needs=(SENSITIVITIES,), keeps=(Sensitivities,))
def compensate_rounding(graph: Graph, context: Context) -> None:
    """Round each layer's weights so that their errors cancel on its real inputs, in 7 bits where that is faster."""
    layers = compensable(graph)
    compensate(graph, context, layers, weighted=2 * sum(not node.precision.static for node in layers) > len(layers))


def compensate_thoroughly(graph: Graph, context: Context) -> None:
    compensate(graph, context, compensable(graph), weighted=True, sweeps=2, wide_budget=_SEARCHED_WIDE_BUDGET)


def compensable(graph: Graph) -> list[Node]:
    layers = [node for node in graph.nodes if node.channels and node.op != "ConvTranspose"]
    dynamic = sum(node.inputs[1].typical_size for node in layers if node.precision is Precision.DYNAMIC)
    affordable = dynamic <= _MOST_DYNAMIC_WEIGHTS
    return [node for node in layers if node.precision.static or (affordable and node.precision is Precision.DYNAMIC)]


def compensate(
    graph: Graph,
    context: Context,
    layers: list[Node],
    weighted: bool = False,
    sweeps: int = 0,
    wide_budget: float = _WIDE_BUDGET,
) -> None:
    drawn_images = all(
        model_input.channel_axis is not None for model_input in context.data.model_inputs
    )  # correlated much as photos are
    if not layers or (context.data.synthetic and not drawn_images):
        return
    moments = gather_moments(graph, context.data, layers, weighted, context.progress)
    limit = context.target.scheme.fast_weight_limit
    narrow = [node for node in moments if limit and node.precision is Precision.INT8 and not ops.is_channelwise(node)]
    for node in narrow:
        node.marks["_narrow_weights"] = True
    for node, sums in context.progress.track("rounding", moments.items(), len(moments)):
        node.rounding = _rounding(node, sums, context, sweeps)
    for node in _too_noisy(graph, narrow, wide_budget):
        del node.marks["_narrow_weights"]
        node.rounding = _rounding(node, moments[node], context, sweeps)


def _rounding(node: Node, moments: Moments, context: Context, sweeps: int) -> Rounding | None:
    """Each group's rows are cut into pieces of inputs, and each piece is one GPTQ problem."""
    qparams, rows, covariance = natural_qparams(node, context), as_rows(node), moments.covariance()
    if not (np.isfinite(covariance).all() and np.isfinite(qparams.scale).all()):
        return None
    (groups, outputs), pieces, inputs = rows.shape[:2], moments.pieces, moments.shape[1]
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
