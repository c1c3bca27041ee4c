"""Block-wise reconstruction: each few layers learn to give the float graph's values from the quantized ones before.

This follows BRECQ (Li et al., 2021, arXiv:2102.05426), with each channel's error weighed by its sensitivity. As in
QDrop (Wei et al., 2022, arXiv:2203.05740), some activations go unrounded in each step, lest one pattern be learned.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array, Graph, Node, Tensor, ops
from qcompiler.tuning.descent import descend
from qcompiler.tuning.network import Network, Values
from qcompiler.tuning.teacher import Teacher

_LAYERS = 4  # in a block, or up to twice that where fewer values cross the cut
_RATES = 0.002, 0.003, 0.005  # of roundings, scales and biases
_MOST_STEPS = 400
_MOST_KEPT, _MOST_BYTES = 128, 2**29  # samples whose values at a cut are held
_DROPPED = 0.25
_LEAST_SENSITIVITY = 0.01  # of a usual channel's


@dataclass(frozen=True)
class _Block:
    nodes: Sequence[Node]
    crossing: Sequence[Tensor]  # all that later nodes read


def reconstruct(network: Network, teacher: Teacher, seconds: float) -> None:
    deadline, blocks = time.monotonic() + seconds, _blocks(network.graph)
    widest = max(sum(tensor.typical_size for tensor in block.crossing) for block in blocks)
    count = int(np.clip(_MOST_BYTES / (8 * widest + 1), 4, _MOST_KEPT))
    samples = [teacher.draw() for _ in range(count)]
    kept = [network.fed(teacher.feeds(sample)) for sample in samples]
    for number, block in enumerate(blocks):
        start = time.monotonic()
        if start > deadline:
            return
        share = (deadline - start) / (len(blocks) - number)
        if learn := _lesson(network, teacher, block, samples, kept):
            rates = list(zip(network.parameters(block.nodes), _RATES))
            label, left = f"tuning block {number + 1} of {len(blocks)}", share - 2 * (time.monotonic() - start)
            descend(rates, learn, left, _MOST_STEPS, label, teacher.context.progress)
        for index, values in enumerate(kept):
            values = network.run(block.nodes, values)
            kept[index] = {tensor: values[tensor] for tensor in block.crossing}


def _lesson(
    network: Network, teacher: Teacher, block: _Block, samples: Sequence[Feeds], kept: Sequence[Values]
) -> Callable[[], None] | None:
    made = [tensor for node in block.nodes for tensor in node.outputs if tensor.quant]
    weights = {
        t: w for t in block.crossing if t in made and (w := _weights(teacher.tensors.get(t.traced_as))) is not None
    }
    if not weights:
        return None
    names = list(dict.fromkeys(tensor.traced_as for tensor in weights))
    wanted = [teacher.values(names, sample) for sample in samples]

    def learn() -> None:
        index = int(teacher.rng.integers(len(samples)))
        unrounded = frozenset(tensor for tensor in made if teacher.rng.random() < _DROPPED)
        values = network.run(block.nodes, kept[index], unrounded)
        errors = {t: values[t] - network.tensor(wanted[index][t.traced_as]) for t in weights}
        noise = torch.stack([(error.square() * network.tensor(weights[t])).sum() for t, error in errors.items()]).sum()
        if noise.requires_grad:
            (noise + 1e-30).sqrt().backward()

    return learn


def _weights(tensor: Tensor | None) -> Array | None:
    """What a squared error costs in each element of a float graph's tensor."""
    if tensor is None or tensor.sensitivity is None or tensor.rank < 2:
        return None
    axis = tensor.rank - 1 if any(node.op == "Linear" for node in tensor.neighbours) else 1
    effects = tensor.sensitivity.by_channel
    if effects.size != tensor.dims[axis]:
        return None
    shape = [-1 if each == axis else 1 for each in range(tensor.rank)]
    floored = effects + _LEAST_SENSITIVITY * np.median(effects)
    return np.asarray(floored.reshape(shape) * effects.size / tensor.typical_size, np.float32)


def _blocks(graph: Graph) -> list[_Block]:
    """Each ends just before a layer."""
    position = {node: index for index, node in enumerate(graph.nodes)}
    last_read = {t: max(position[node] for node in t.outputs) for t in graph.values() if t.value is None and t.outputs}
    last_read |= dict.fromkeys(graph.outputs, len(graph.nodes))

    def crossing(cut: int) -> list[Tensor]:
        return [
            t for t, last in last_read.items() if last >= cut and (t.producer is None or position[t.producer] < cut)
        ]

    layers, blocks, start = [index for index, node in enumerate(graph.nodes) if ops.has_weights(node)], [], 0
    while len(layers) > 2 * _LAYERS:
        cut = min(layers[_LAYERS : 2 * _LAYERS], key=lambda cut: sum(t.typical_size for t in crossing(cut)))
        blocks.append(_Block(graph.nodes[start:cut], crossing(cut)))
        layers, start = layers[layers.index(cut) :], cut
    return [*blocks, _Block(graph.nodes[start:], crossing(len(graph.nodes)))]
