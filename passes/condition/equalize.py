"""Cross-layer equalization (Nagel et al., 2019, arXiv:1906.04721), by the ranges of activations.

One scale serves all of a tensor's channels, so a quiet channel gets few codes. Making it louder gives it more.
A depthwise convolution undoes that for free, since its weights have a scale a channel. A dense one pays in weight
precision, and a gate such as SiLU's with one more Mul, so each region is equalized as far as its sensitivity repays.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.analysis.noise import tensor_noise
from qcompiler.ir import Array, Builder, Graph, Node, Precision, Quant, Tensor
from qcompiler.ir.annotations import Channels, Range
from qcompiler.ir.rewriting import insert, substitute
from qcompiler.quantization.analyses import ROUGH_SENSITIVITIES
from qcompiler.quantization.equalization_regions import Region, find_region
from qcompiler.quantization.frontier import Frontier, Plan
from qcompiler.quantization.mixed_precision import affordable_plans
from qcompiler.quantization.policy import POLICY
from qcompiler.quantization.ranges import SIGMOID_REACH, clipped
from qcompiler.quantization.weight_noise import weight_noise
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.weight_rows import bias_of, scaled_inputs, scaled_outputs
from qcompiler.scoring.sqnr import RUINED_DB
from qcompiler.target.rules import OpRule
from qcompiler.target.target import Context, Stage, graph_pass

_ROOM = 1.01  # so that rounding cannot put an offer over its own cost
_FILL = 0.7  # of the tensor's range, since a channel's own extremes are poorly sampled
_DEVIATIONS = 4
_FEWEST_SAMPLES, _AMPLE_SAMPLES = 3, 32  # between these, a channel's margin grows as its extremes grow less sure
_STRENGTHS = (0, 0.25, 0.5, 0.75, 1.0)
_LEFT_BY_COMPENSATION = 0.5  # the share of nearest rounding's noise that is expected to remain
_LEAST_GAIN = 0.002  # of the model's noise; less does not repay the risk of clipping


@dataclass(frozen=True)
class _Offer:
    region: Region
    gain: Array  # of each channel
    common: float  # the factor in it that all channels share
    saving: float  # in noise
    cost: float  # in time


def _has_regions(graph: Graph, context: Context) -> bool:
    real = 0 if context.data.synthetic else len(context.data.fit)  # drawn images excite other channels than photos
    return real >= _FEWEST_SAMPLES and bool(_regions(graph, context))


def _regions(graph: Graph, context: Context) -> list[Region]:
    return [region for node in graph.nodes if (region := find_region(node)) and _can_unscale(region, context)]


@graph_pass("equalize-channels", Stage.CONDITION, level=2, order=20, applies=_has_regions, needs=(ROUGH_SENSITIVITIES,))
def equalize_channels(graph: Graph, context: Context) -> None:
    """Scale quiet channels up in one convolution and down again in the next, across SiLU and HardSwish too."""
    equalize(graph, context, POLICY.slowdown)


def equalize(graph: Graph, context: Context, budget: float, deviations: float = _DEVIATIONS) -> None:
    regions = _regions(graph, context)
    deviations *= max(_AMPLE_SAMPLES / len(context.data.fit), 1) ** 0.5
    frontier = Frontier(graph, context)
    offers = [offer for region in regions if (offer := _best_offer(region, context, deviations))]
    offers = [offer for offer in offers if offer.saving > _LEAST_GAIN * frontier.start.noise]
    offers.sort(key=lambda offer: -offer.saving / (offer.cost + 1))
    if frontier.start.decibels < RUINED_DB:  # mixed precision would pay any price for a rescue, and float costs more
        rescues = [offer.cost for offer in offers if offer.saving > frontier.start.noise / 2]
        budget = max(budget, _ROOM * sum(rescues) / frontier.time)

    def beside(plan: Plan) -> list[_Offer]:
        return _affordable(offers, plan.raised, (budget - plan.slowdown) * frontier.time)

    # Mixed precision draws on the same time, and raising a region may gain more than equalizing it.
    plans = affordable_plans(frontier, budget) if any(offer.cost for offer in offers) else [frontier.start]
    before: dict[Node, list[Node]] = {}
    for offer in beside(min(plans, key=lambda plan: plan.noise - sum(offer.saving for offer in beside(plan)))):
        offer.region.source.overhead = offer.cost / frontier.time
        _apply(graph, offer, context, before)
    insert(graph, before)


def _can_unscale(region: Region, context: Context) -> bool:
    """A gate gets a Mul before it, and a HardSwish is taken apart, into ops that a target may lack."""
    if region.gates and ("Mul" not in context.target.rules or any(gate.fallback for gate in region.gates)):
        return False
    return all(gate.op != "HardSwish" for gate in region.gates) or {"Mul", "Add", "Clip"} <= set(context.target.rules)


def _affordable(offers: list[_Offer], raised: frozenset[Node], allowance: float) -> list[_Offer]:
    """The first offers that fit in this time, but for those whose tensors the raised nodes already spare."""
    taken, multiplied = [], set[Tensor]()
    for offer in offers:
        tensors = [tensor for tensor, _ in offer.region.tensors]
        spared = any(raised.issuperset(tensor.neighbours) for tensor in tensors)
        # Two regions may meet in a Concat, on different channels, but not in a product.
        products = {tensor for tensor in tensors if tensor.made_by("Mul")}
        if not (offer.cost and (spared or offer.cost > allowance)) and not products & multiplied:
            allowance, multiplied = allowance - offer.cost, multiplied | products
            taken.append(offer)
    return taken


def _bounds(tensor: Tensor) -> tuple[Array, Array]:
    assert tensor.observed and tensor.observed.by_channel
    return np.minimum(tensor.observed.by_channel[0], 0), np.maximum(tensor.observed.by_channel[1], 0)


def _placed(gain: Array, offset: int, channels: int) -> Array:
    """The gain among all of a wider tensor's channels."""
    full = np.ones(channels, np.float32)
    full[offset : offset + len(gain)] = gain
    return full


def _best_offer(region: Region, context: Context, deviations: float) -> _Offer | None:
    before_activation, levels = region.source.output.sensitivity, _gate_levels(context)
    if before_activation is None or before_activation.variance.size != region.channels:
        return None
    # A channel that seldom fires has shown little of how far it can go. Its spread before the activation shows more.
    margin = deviations * np.sqrt(before_activation.variance)
    together, alone = _headroom(region, margin)
    alone = np.clip(alone, 1, levels)
    present_noise, cost = _noise(region, np.ones(region.channels, np.float32), context), _cost(region, context)
    offers = []
    for common, strength in itertools.product(sorted({1.0, together}), _STRENGTHS):
        # gain = common * alone ** strength, lowered so that its inverse is a whole number of a gate's levels
        inverse_in_levels = np.ceil(levels / alone**strength)
        gain = np.asarray(common * levels / inverse_in_levels, np.float32)
        offers.append(_Offer(region, gain, common, present_noise - _noise(region, gain, context), cost))
    return max(offers, key=lambda offer: offer.saving)


def _headroom(region: Region, margin: Array) -> tuple[float, Array]:
    """The factor by which all channels can grow together, and then each alone, before a tensor's range widens."""
    joined, separate = list[Array](), list[Array]()
    for tensor, offset in region.tensors:
        in_concat = tensor.extent(1) > region.channels
        (joined if in_concat else separate).append(_room(tensor, offset, margin))
    # Only beside louder branches in a Concat is there room for all at once.
    together = max(min((float(room.min()) for room in joined), default=1.0), 1.0)
    return together, np.min([*separate, *(room / together for room in joined)], axis=0)


def _cost(region: Region, context: Context) -> float:
    costs, precision = context.target.costs, region.source.precision
    plain = region.source.output.typical_size * costs.element[precision]
    product = plain * context.target.rules.get("Mul", OpRule()).cost.get(precision, 1.0)
    if costs.tables:  # with a constant for each channel, a gate and a shift no longer fit in one lookup
        return 2 * product * len(region.gates) + plain * len(region.shifts)
    return product * sum(gate.op != "Mul" for gate in region.gates)


def _room(tensor: Tensor, offset: int, margin: Array) -> Array:
    """How far each of a region's channels can grow within a tensor's range."""
    low, high = _bounds(tensor)
    peak = np.maximum(high, -low)
    reach = peak[offset : offset + len(margin)] + margin
    return np.asarray(_FILL * peak.max() / np.maximum(reach, reach.max() * 1e-3 + 1e-30))


def _gate_levels(context: Context) -> int:
    """Gains are levels / k, so that their inverses are exact on an 8-bit scale."""
    return 127 if context.target.scheme.symmetric else 255


def _noise(region: Region, gain: Array, context: Context) -> float:
    total = 0.0
    for tensor, offset in region.tensors:
        (low, high), sensitivity = _bounds(tensor), tensor.sensitivity
        if sensitivity is not None and sensitivity.by_channel.size == len(low) and sensitivity.by_channel.any():
            full, span = _placed(gain, offset, len(low)), high.max() - low.min()
            stretch = ((high * full).max() - (low * full).min()) / span if span else 1
            total += (
                tensor_noise(tensor)
                * stretch**2
                * (sensitivity.by_channel / full**2).sum()
                / sensitivity.by_channel.sum()
            )
    if not context.target.scheme.per_channel:
        total += _LEFT_BY_COMPENSATION * weight_noise(region.source, context, output_gain=gain)
    for sink, offset in region.sinks:
        if sink.precision is not Precision.FLOAT:
            total += _LEFT_BY_COMPENSATION * weight_noise(
                sink, context, _placed(gain, offset, sink.inputs[0].extent(1))
            )
    return total


def _apply(graph: Graph, offer: _Offer, context: Context, before: dict[Node, list[Node]]) -> None:
    region, gain, source = offer.region, offer.gain, offer.region.source
    b, unscaled = Builder(graph, source), source.output.observed
    assert unscaled is not None
    source.inputs = [source.inputs[0], scaled_outputs(b, source, gain), b.const(bias_of(source) * gain)]
    for tensor, offset in region.tensors:
        low, high = (bound * _placed(gain, offset, len(bound)) for bound in _bounds(tensor))
        tensor.observed = Range(float(low.min()), float(high.max()), (low, high))
    for sink, offset in region.sinks:
        full = _placed(gain, offset, sink.inputs[0].extent(1))
        sink.inputs[1] = scaled_inputs(b, sink, 1 / full)
        if seen := sink.channels:
            sink.channels = Channels(seen.low * full, seen.high * full, seen.mean * full)
    for node in region.shifts:
        shift = Affine.of(node)
        assert shift is not None
        node.inputs = [shift.x, b.const(shift.shift * gain[:, None, None])]
    for gate in region.gates:
        before[gate] = _unscale_gate(Builder(graph, gate), gate, offer, unscaled, _gate_levels(context))


def _unscale_gate(b: Builder, gate: Node, offer: _Offer, unscaled: Range, levels: int) -> list[Node]:
    source = offer.region.source
    x = source.output
    factor = 1 / 6 if gate.op == "HardSwish" else next((t.scalar for t in gate.inputs if t.scalar is not None), 1.0)
    inverse = b.const((factor / offer.gain)[:, None, None], np.float32)
    if factor > 0:
        inverse.pinned = Quant.of(factor / offer.common / levels, 127 - levels, np.int8)
    if gate.op == "Mul":
        gate.inputs = [x, inverse]
        return []
    restored = b.Mul(x, inverse)
    if gate.op == "Sigmoid":
        restored.observed = replace(clipped(unscaled, -SIGMOID_REACH, SIGMOID_REACH), by_channel=None)
        gate.inputs[0] = restored
    else:
        shifted = b.Add(restored, 0.5)
        opened = b.Clip(shifted, 0.0, 1.0)
        restored.observed, shifted.observed, opened.observed = Range(-0.5, 0.5), Range(0, 1), Range(0, 1)
        product, result = b.Mul(x, opened), gate.output
        gate.detach()
        substitute(product, result)
    for node in b.nodes:
        node.precision, node.reason = source.precision, "it undoes the equalization of channels for a gate"
    return b.nodes
