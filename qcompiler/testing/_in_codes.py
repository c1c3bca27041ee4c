"""Holding a file's integer kernel to the simulation, code by code.

Inputs are fed exactly on their codes, and the simulation does not round at all. So wherever one kernel stands between
an input and an output, the two may differ by that kernel's rounding alone.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Graph, Node, Quant, Tensor, ops

_PICKING = ops.MOVEMENTS | ops.CLAMPS | {"GlobalMaxPool", "Max", "MaxPool", "Min", "ReduceMax", "ReduceMin", "Where"}
_CODES, _MOST_SWEEPS, _PAST = 256, 2, 3.0


def input_grids(graph: Graph) -> dict[str, Quant]:
    """By name, for the inputs that are only ever read on one scale."""
    grids = {}
    for tensor in graph.inputs:
        found = [node.output.quant if node.op == "Convert" else None for node in tensor.consumers]
        if found and found[0] and all(map(found[0].same, found)):
            grids[tensor.name] = found[0]
    return grids


def output_grid(tensor: Tensor) -> Quant | None:
    while tensor.quant is None and (node := tensor.made_by("Convert", *ops.REARRANGEMENTS)):
        tensor = node.inputs[0]
    return tensor.quant


def roundings(graph: Graph, on_codes: bool) -> int:
    """The most times that a value is rounded on its way to an output."""
    exact = input_grids(graph) if on_codes else {}
    counts = {tensor: -1 for tensor in graph.inputs if tensor.name in exact}
    for node in graph.nodes:
        before = max((counts.get(tensor, 0) for tensor in node.inputs if tensor.is_activation), default=0)
        counts |= dict.fromkeys(node.outputs, before + _rounds(node))
    return max(counts.get(tensor, 0) for tensor in graph.outputs)


def _rounds(node: Node) -> bool:
    """Arithmetic counts even where its result stays float, since it scales any earlier error."""
    quant = node.output.quant
    if quant is None:
        return node.op != "Convert" and node.op not in _PICKING
    return node.op not in _PICKING or not all(quant.same(tensor.quant) for tensor in ops.data_tensors(node))


def unrounded(graph: Graph) -> Graph:
    twin = graph.copy()
    for tensor in twin.values():
        if tensor.is_activation:
            tensor.quant = None
    return twin


def on_codes(sample: Feeds, grids: dict[str, Quant]) -> Feeds:
    return sample | {name: grid.dequantize(grid.quantize(sample[name])) for name, grid in grids.items()}


def harder_samples(samples: Sequence[Feeds], grids: dict[str, Quant]) -> Iterator[Feeds]:
    """Samples that sweep each quantized input over all of its range, and then some that go past it."""
    first, rng = samples[0], np.random.default_rng(2)
    names = [name for name in grids if first[name].size]
    if not names:
        return
    count = min(math.ceil(_CODES / min(first[name].size for name in names)), _MOST_SWEEPS)
    sweeps = {}
    for name in names:
        seen = np.concatenate([sample[name].ravel() for sample in samples])
        values = np.linspace(seen.min(), seen.max(), count * first[name].size, dtype=np.float32)
        sweeps[name] = rng.permutation(values).reshape(count, *first[name].shape)
    yield from (first | {name: np.asarray(sweeps[name][index]) for name in names} for index in range(count))
    yield from (sample | {name: np.asarray(_PAST * sample[name]) for name in names} for sample in samples[:2])
