"""The accelerator's kernels. They refuse what its hardware lacks."""

import json
from pathlib import Path

import numpy as np


def taps(step, x, shape, fill):
    """For each tap of the window, what it reads at every output position."""
    window = step["window"]
    assert max(window["kernel"]) <= 3 and x.shape[3] % 8 == shape[3] % 8 == 0
    x = np.pad(x, [(0, 0), window["pads"][::2], window["pads"][1::2], (0, 0)], constant_values=fill)
    for tap in np.ndindex(*window["kernel"]):
        row, column = np.multiply(tap, window["dilations"])
        yield tap, x[:, row :: window["strides"][0], column :: window["strides"][1]][:, : shape[1], : shape[2]]


def conv(step, shape, x, weights, bias=0):
    groups, total = step["groups"], 0
    for tap, seen in taps(step, x, shape, 0):
        filters = weights[(..., *tap)].reshape(groups, -1, weights.shape[1])
        total += seen.reshape(-1, groups, weights.shape[1]).swapaxes(0, 1) @ filters.swapaxes(1, 2)
    return total.swapaxes(0, 1).reshape(shape) + bias


def linear(step, shape, x, weights, bias=0):
    assert not np.any(np.remainder(weights.shape, 8))
    return x @ weights.T + bias


def cut(step, shape, x, *_):
    ranges = {axis: slice(*bounds) for axis, *bounds in step["cuts"]}
    return x[tuple(ranges.get(axis, slice(None)) for axis in range(x.ndim))]


ON_REALS = {
    "Add": lambda step, shape, x, y: x + y,
    "Concat": lambda step, shape, *parts: np.concatenate(parts, step["axis"]),
    "Conv": conv,
    "Convert": lambda step, shape, x: x,
    "Linear": linear,
    "MaxPool": lambda step, shape, x: np.max([seen for _, seen in taps(step, x, shape, -np.inf)], 0),
    "Pad": lambda step, shape, x, pads: np.pad(x, pads.reshape(2, -1).T),
    "Relu": lambda step, shape, x: x.clip(0),
    "Reshape": lambda step, shape, x, _: x.reshape(shape),
    "Slice": cut,
    "Transpose": lambda step, shape, x: x.transpose(step["perm"]),
}


def load(path):
    program = json.loads(Path(path).read_bytes())
    tensors = program["tensors"]
    constants = {name: np.array(each["value"]) for name, each in tensors.items() if each["value"] is not None}

    def compute(step, values):
        if step["op"] == "Table":
            return np.array(step["table"], np.int8)[values[step["in"][0]].astype(int) + 128]
        result = tensors[step["out"]]
        reals = [(values[name].T * (tensors[name]["scale"] or 1)).T for name in step["in"]]
        y = ON_REALS[step["op"]](step, result["shape"], *reals)
        y = y.clip(0) if step["relu"] else y
        return np.rint(y / result["scale"]).clip(-128, 127).astype(np.int8) if result["scale"] else np.float32(y)

    def run(feeds):
        values = constants | feeds
        for step in program["steps"]:
            values[step["out"]] = compute(step, values)
        return {name: values[name] for name in program["outputs"]}

    return run
