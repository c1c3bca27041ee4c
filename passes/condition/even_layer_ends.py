"""A transformer's channels differ a hundredfold, so its Linear layers can only be int8 with a scale for each channel.

Kernels have one scale a tensor. But between int16 neighbours, a Mul before the layer and one after it give each channel
its own, and the weights take up the inverse. On the input's side this is SmoothQuant, with the factors that leave the
least noise.
"""

from collections.abc import Sequence

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Precision, Tensor
from qcompiler.ir.annotations import Channels, Range
from qcompiler.ir.rewriting import insert, prune, redirect
from qcompiler.quantization.analyses import ROUGH_SENSITIVITIES
from qcompiler.quantization.channel_gains import Term, activation_term, best_gains, weights_term
from qcompiler.quantization.layer_ends import comes_in_int16, is_int8_linear, writes_to_int16
from qcompiler.rewrites.affine import Affine
from qcompiler.rewrites.weight_rows import bias_of, response, scaled_inputs, scaled_outputs
from qcompiler.target.target import Context, Stage, graph_pass

_NEARLY_ALL, _ALL_BUT_OUTLIERS = 0.95, 0.99  # of the channels
_LOPSIDED = 0.25  # what a rectifier leaves below zero is less than this of what it leaves above
_HEADROOM = 1.25
_MOST_GAIN = 256.0  # its inverse keeps seven of int16's bits
_INT16_STEPS = 32767
_WORTH_AN_OP = 0.8  # of the tensor's noise may be left


def _applies(graph: Graph, context: Context) -> bool:
    able = context.target.has_kernels(Precision.INT16, "Add", "Mul")
    beside = any(is_int8_linear(n) and (comes_in_int16(n.inputs[0]) or writes_to_int16(n)) for n in graph.nodes)
    return able and beside and not context.data.synthetic


@graph_pass("even-layer-ends", Stage.CONDITION, level=2, order=25, applies=_applies, needs=(ROUGH_SENSITIVITIES,))
def even_layer_ends(graph: Graph, context: Context) -> None:
    """Give each channel that enters or leaves an int8 Linear layer its own scale, by a Mul on the int16 side."""
    readers: dict[Tensor, list[Node]] = {}
    for layer in filter(is_int8_linear, graph.nodes):
        if comes_in_int16(layer.inputs[0]) and layer.channels:
            readers.setdefault(layer.inputs[0], []).append(layer)
    before = {layers[0]: _even_input(Builder(graph, x.producer), x, layers, context) for x, layers in readers.items()}
    after = {layer: _even_output(Builder(graph, layer), layer) for layer in filter(writes_to_int16, graph.nodes)}
    insert(graph, before, after)
    prune(graph)


def _even_input(b: Builder, x: Tensor, layers: Sequence[Node], context: Context) -> list[Node]:
    seen, known = layers[0].channels, Affine.chain(x)
    assert seen is not None
    vectors = known.per_channel(x.rank - 1)
    source, (scale, shift) = known.x if vectors else x, vectors or (np.ones(1), np.zeros(1))
    centre = (seen.low + seen.high) / 2 * shift.any()  # where a norm's bias makes that free
    numbers, reaches = _numbers(seen), _reaches(x, seen, centre)
    terms = [_own_term(x, reaches), *(weights_term(layer, numbers, None, context) for layer in layers)]
    gain = best_gains(terms, len(numbers), _MOST_GAIN, 1.0 if source is not x else _WORTH_AN_OP)
    if gain is None:
        return []
    even = b.Mul(source, (scale * gain).astype(np.float32))
    if shift.any():
        shift = ((shift - centre) * gain).astype(np.float32)
        even.observed = _range(reaches * gain + np.abs(shift))
        even = b.Add(even, shift)
    even.observed = _range(reaches * gain)
    redirect(x, even, layers)
    for layer in layers:
        bias = b.const(bias_of(layer) + response(layer, layer.inputs[1].array, centre))
        layer.inputs = [even, scaled_inputs(b, layer, 1 / gain), bias]
        layer.channels = Channels(*((each - centre) * gain for each in (seen.low, seen.high, seen.mean)))
    return _in_int16(b.nodes)


def _even_output(b: Builder, layer: Node) -> list[Node]:
    y, seen = layer.output, layer.written
    if seen is None:
        return []
    reaches = _reaches(y, seen)
    if (gain := best_gains([_own_term(y, reaches)], len(seen.low), _MOST_GAIN, _WORTH_AN_OP)) is None:
        return []
    inverse = (np.ceil(_INT16_STEPS / gain) / _INT16_STEPS).astype(np.float32)  # so that it is exact
    layer.inputs = [layer.inputs[0], scaled_outputs(b, layer, 1 / inverse), b.const(bias_of(layer) / inverse)]
    layer.outputs[0] = even = y.like(b.fresh("even"))
    even.observed, even.telling = _range(reaches / inverse), None
    b.Mul(even, inverse)
    b.nodes[-1].outputs[0] = y
    return _in_int16(b.nodes)


def _numbers(seen: Channels) -> Array:
    return np.arange(1, len(seen.low) + 1)


def _reaches(tensor: Tensor, seen: Channels, centre: Array | float = 0.0) -> Array:
    """How far each channel may go below the centre and above it.

    A few samples rouse only some channels, so each is taken to have as long a tail as nearly any showed. Around a
    rectifier a channel that never fired has no spread to measure that by, and is taken to go as far outright.
    """
    tails, spread = np.array([seen.mean - seen.low, seen.high - seen.mean]), 1.0
    if tensor.sensitivity is not None and tensor.sensitivity.variance.size == len(seen.mean):
        spread = np.sqrt(tensor.sensitivity.variance) + 1e-3 * tails.sum(0) + 1e-30
    tails = np.maximum(tails, np.quantile(tails / spread, _NEARLY_ALL, 1, keepdims=True) * spread)
    reaches = np.maximum(tails + np.array([centre - seen.mean, seen.mean - centre]), 0)
    limits = np.abs(tensor.telling or (np.inf, np.inf))[:, None]
    if np.isfinite(limits).any() or -seen.low.min() < _LOPSIDED * np.quantile(seen.high, _NEARLY_ALL):
        reaches = np.maximum([-seen.low + centre, seen.high - centre], 0)
        reaches = np.maximum(reaches, np.quantile(reaches, _ALL_BUT_OUTLIERS, 1, keepdims=True))
    return np.asarray(np.minimum(reaches * _HEADROOM, limits))


def _own_term(tensor: Tensor, reaches: Array) -> Term | None:
    step = reaches.max(1).sum() / 255
    noise = float(tensor.sensitivity.weights.sum() * step**2 / 12) if tensor.sensitivity else 0.0
    return activation_term(tensor, np.arange(1, reaches.shape[1] + 1), reaches, noise)


def _range(reaches: Array) -> Range:
    return Range(-float(reaches[0].max()), float(reaches[1].max()), firm=True)


def _in_int16(nodes: list[Node]) -> list[Node]:
    for node in nodes:
        node.precision, node.reason = Precision.INT16, "it gives each channel of an int8 layer a scale of its own"
    return nodes
