"""Telling a fault from a graph that magnifies rounding: shake every tensor a little, and see how far outputs move."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session

_SHAKES = 12
_MARGIN = 8
_UNIT_RANGED = ("Sigmoid", "Tanh", "Softmax", "Erf", "Gelu", "Mish", "Softplus", "Elu", "Selu", "Celu", "HardSigmoid")


def evaluate(model, sample):
    """Every tensor of the main graph, by name."""
    whole = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for node in whole.graph.node for name in node.output if name]
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return constants | sample | dict(zip(names, open_session(whole, threads=1, optimize=False).run(None, sample)))


def distance(expected, actual):
    if expected.shape != actual.shape:
        return np.inf
    return float(np.nan_to_num(np.abs(expected.astype(float) - actual), nan=np.inf, posinf=np.inf).max(initial=0))


def peak(array):
    return float(np.abs(array.astype(float)).max(initial=0))


def disagreement(model, sample, expected, actual, noise):
    """The first output that is further from `expected` than errors of this relative size in `model` explain."""
    errors = {name: distance(value, actual[name]) for name, value in expected.items()}
    exact = [name for name, value in expected.items() if value.dtype.kind != "f"]
    if not (
        far := [n for n, error in errors.items() if error > (n not in exact) * _MARGIN * noise * peak(expected[n])]
    ):
        return None
    moved = _movement(model, sample, noise)
    for name in far:
        if errors[name] > _MARGIN * moved[name] and not (name in exact and moved[name]):
            return f"'{name}' is off by {errors[name]:.3g} of {peak(expected[name]):.3g}"
    return None


def _movement(model, sample, noise):
    values, rng = evaluate(model, sample), np.random.default_rng(0)
    shaken, sizes = _with_noise_inputs(model, values)
    session, moved = open_session(shaken, threads=1, optimize=False), {info.name: 0.0 for info in model.graph.output}
    for _ in range(_SHAKES):
        errors = {
            k: np.asarray(rng.uniform(-1, 1, shape) * size * noise, np.float32) for k, (shape, size) in sizes.items()
        }
        try:
            results = session.run(None, sample | errors)
        except RUNTIME_ERRORS:
            return dict.fromkeys(moved, np.inf)
        moved = {name: max(moved[name], distance(values[name], result)) for name, result in zip(moved, results)}
    return moved


def _with_noise_inputs(model, values):
    """The model with an input added to each float operand and output; and each input's shape and full size."""
    shaken, sizes = onnx.ModelProto.FromString(model.SerializeToString()), {}
    graph, floors = shaken.graph, {n.output[0]: 1.0 for n in model.graph.node if n.op_type in _UNIT_RANGED}
    nodes = []

    def noisy(name):
        if not name or values[name].dtype != np.float32:
            return name
        error, result = f"noise{len(sizes)}", f"noisy{len(sizes)}"
        sizes[error] = values[name].shape, max(floors.get(name, 0), peak(values[name]), 1e-3)
        graph.input.append(helper.make_tensor_value_info(error, onnx.TensorProto.FLOAT, values[name].shape))
        nodes.append(helper.make_node("Add", [name, error], [result]))
        return result

    for node in onnx.ModelProto.FromString(model.SerializeToString()).graph.node:
        data = 1 if node.op_type in ("Resize", "QuantizeLinear", "DequantizeLinear", "OneHot") else len(node.input)
        # A result may be held on the grid of its inputs, so its errors may be as large as theirs.
        floors |= {name: max(floors.get(name, 0), *_float_peaks(values, node.input)) for name in node.output}
        node.input[:data] = [noisy(name) for name in node.input[:data]]
        nodes.append(node)
    for info in graph.output:
        info.name = noisy(info.name)
    del graph.node[:]
    graph.node.extend(nodes)
    return shaken, sizes


def _float_peaks(values, names):
    return [0.0, *(peak(values[name]) for name in names if name and values[name].dtype == np.float32)]
