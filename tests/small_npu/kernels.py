"""The runner of small-npu. Tests plant bugs in a copy, by its text."""

import pickle
from pathlib import Path

import numpy as np


def taps(step, x, fill):
    """For each place in the kernel, the pixels that it meets."""
    top, left, bottom, right = step["pads"]
    down, across = step["strides"]
    tall, wide = step["dilations"]
    x = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=fill)
    _, rows, columns, _ = step["output"]["shape"]
    for i, j in np.ndindex(*step["kernel"]):
        yield i, j, x[:, i * tall :: down, j * wide :: across][:, :rows, :columns]


def conv(step, x, weights, bias=0):
    sums = []
    for part, filters in zip(np.split(x, step["group"], 3), np.split(weights, step["group"])):
        sums.append(sum(pixels @ filters[:, :, i, j].T for i, j, pixels in taps(step, part, fill=0)))
    return np.concatenate(sums, 3) + bias


KERNELS = {
    "Concat": lambda step, *parts: np.concatenate(parts, step["axis"]),
    "Conv": conv,
    "Convert": lambda step, x: x,
    "Linear": lambda step, x, weights, bias=0: x @ weights.T + bias,
    "MaxPool": lambda step, x: np.max([pixels for _, _, pixels in taps(step, x, fill=-np.inf)], 0),
    "Relu": lambda step, x: x.clip(0),
    "Reshape": lambda step, x, shape: x.reshape(step["output"]["shape"]),
    "Sub": lambda step, a, b: a - b,
    "Tanh": lambda step, x: np.tanh(x),
    "Transpose": lambda step, x: x.transpose(step["perm"]),
}


def read(tensor, memory):
    codes = memory.get(tensor["name"], tensor["codes"])
    if tensor["grid"] is None:
        return codes
    scales, zeros = tensor["grid"]
    return ((codes.T.astype(np.float64) - zeros) * scales).T


def write(step, y):
    low, high = step.get("_clamp", (None, np.inf))
    y = y.clip(low, high)
    if step["output"]["grid"] is None:
        return y.astype(np.float32)
    scale, zero = step["output"]["grid"]
    codes = np.floor(y / scale + 0.5) + zero
    return codes.clip(-128, 127).astype(np.int8)


def load(path):
    steps = pickle.loads(Path(path).read_bytes())

    def run(feeds):
        memory = dict(feeds)
        for step in steps:
            y = KERNELS[step["op"]](step, *(read(tensor, memory) for tensor in step["inputs"]))
            memory[step["output"]["name"]] = write(step, y)
        return memory

    return run
