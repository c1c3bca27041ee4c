"""Error-compensated rounding of weights, and the choice of 7-bit ones where they are faster."""

import numpy as np

from qcompiler._pass_manager import Context, Stage, graph_pass
from qcompiler.calibration.noise import node_noise
from qcompiler.ir import Array, Graph, Node, Precision, ops
from qcompiler.ir.annotations import Rounding
from qcompiler.passes.condition.covariances import Moments, gather_moments
from qcompiler.passes.condition.error_feedback import round_with_feedback
from qcompiler.passes.guard.costs import multiplies
from qcompiler.passes.weights.grids import natural_grid
from qcompiler.passes.weights.rows import as_rows, from_rows

_MOST_DYNAMIC_WEIGHTS = 5e7  # past this, a transformer's layers take minutes and gain little
_WIDE_BUDGET = 0.02  # the share of multiplies that may keep the slower 8-bit weights for any gain at all
_SEARCHED_WIDE_BUDGET = 0.25
_SAVED_BY_8_BITS = 0.75  # half the step leaves a quarter of the noise
_NOTICEABLE = 0.005  # of the model's noise
_TOLERATED_LOSS = 0.6  # the share of noise that 7-bit weights may add before more layers keep 8 bits


@graph_pass("compensate-rounding", Stage.CONDITION, level=2)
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
    drawn_images = all(port.channel_axis is not None for port in context.data.ports)  # correlated much as photos are
    if not layers or (context.data.synthetic and not drawn_images):
        return
    moments = gather_moments(graph, context, layers, weighted)
    limit = context.target.scheme.fast_weight_limit
    narrow = [node for node in moments if limit and node.precision is Precision.INT8 and not ops.is_channelwise(node)]
    for node in narrow:
        node.attrs["_narrow_weights"] = True
    for node, sums in context.progress.track("rounding", moments.items(), len(moments)):
        node.rounding = _rounding(node, sums, context, sweeps)
    for node in _too_noisy(graph, narrow, wide_budget):
        del node.attrs["_narrow_weights"]
        node.rounding = _rounding(node, moments[node], context, sweeps)


def _rounding(node: Node, moments: Moments, context: Context, sweeps: int) -> Rounding | None:
    grid, rows, covariance = natural_grid(node, context), as_rows(node), moments.covariance()
    if not (np.isfinite(covariance).all() and np.isfinite(grid.scale).all()):
        return None
    groups, outputs = rows.shape[:2]
    step = np.broadcast_to(grid.scale, groups * outputs).reshape(groups, 1, outputs, 1)
    wanted = (rows.reshape(groups, outputs, moments.pieces, -1).swapaxes(1, 2) / step).reshape(
        -1, outputs, moments.shape[1]
    )
    limit = context.target.scheme.fast_weight_limit if node.attrs.get("_narrow_weights") else None
    damping = 0.002 + 0.1 * moments.shape[1] / moments.count  # few patches make a poor estimate
    try:
        codes = round_with_feedback(wanted, covariance, limit or 127, damping, sweeps)
    except np.linalg.LinAlgError:  # inputs that hardly vary: there is nothing to cancel
        return None
    error = codes - wanted

    def by_output(values: Array) -> Array:
        return np.asarray(values.reshape(groups, moments.pieces, outputs).sum(1).ravel())

    mean_error = by_output(error @ moments.mean[..., None]) * step.ravel()
    sensitivity, noise = node.output.sensitivity, 0.0
    if sensitivity is not None and sensitivity.by_channel.size == groups * outputs:
        noise = float(sensitivity.by_channel @ (by_output((error @ covariance * error).sum(2)) * step.ravel() ** 2))
    codes = codes.reshape(groups, moments.pieces, outputs, -1).swapaxes(1, 2) + int(grid.zero_point.flat[0])
    return Rounding(grid, from_rows(node, codes.astype(grid.dtype)), mean_error, noise)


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
