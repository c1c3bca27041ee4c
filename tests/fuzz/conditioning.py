"""Telling a fault from a graph that magnifies rounding: shake every tensor a little, and see how far outputs move."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qcompiler.ir import ops
from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session

_SHAKES = 12
_ROUNDINGS = 8  # noise never makes two values equal, or one zero, as rounding does
_MARGIN = 8
_UNIT_RANGED = ("Sigmoid", "Tanh", "Softmax", "Erf", "Gelu", "Mish", "Softplus", "Elu", "Selu", "Celu", "HardSigmoid")
_SAME_SCALE = {
    *ops.MOVEMENTS,
    *ops.COMPARISONS,
    *ops.CLAMPS,
    *("AveragePool", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "Resize", "TopK", "Trilu", "Dropout"),
    *("Max", "Min", "Where", "ScatterElements", "ScatterND", "Sum", "Mean", "ReverseSequence"),
    *("OptionalGetElement", "SequenceAt", "ConcatFromSequence"),
}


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
    for rounds in [False] * _SHAKES + [True] * _ROUNDINGS:
        errors, step = {}, noise * rng.uniform(1, 2) if rounds else 1e-12  # half a step is the largest error
        for name, (shape, size) in sizes.items():
            errors[name] = np.asarray(rng.uniform(-1, 1, shape) * size * noise * (not rounds), np.float32)
            errors[f"{name}/step"] = np.asarray(size * step, np.float32)
        try:
            results = session.run(None, sample | errors)
        except RUNTIME_ERRORS:
            return dict.fromkeys(moved, np.inf)
        moved = {name: max(moved[name], distance(values[name], result)) for name, result in zip(moved, results)}
    return moved


def _with_noise_inputs(model, values):
    """The model with inputs that round and shake each float operand and output; and the shape and size of each."""
    shaken, reach, sizes, nodes = onnx.ModelProto.FromString(model.SerializeToString()), _reaches(model, values), {}, []
    graph = shaken.graph

    def noisy(name, alike=False):
        if name not in reach:
            return name
        error, result = f"noise{len(sizes)}", f"noisy{len(sizes)}"
        shape = () if alike else values[name].shape
        sizes[error] = shape, reach[name]
        graph.input.append(helper.make_tensor_value_info(error, onnx.TensorProto.FLOAT, shape))
        graph.input.append(helper.make_tensor_value_info(step := f"{error}/step", onnx.TensorProto.FLOAT, []))
        nodes.append(helper.make_node("Div", [name, step], [f"{result}/steps"]))
        nodes.append(helper.make_node("Round", [f"{result}/steps"], [f"{result}/whole"]))
        nodes.append(helper.make_node("Mul", [f"{result}/whole", step], [f"{result}/rounded"]))
        nodes.append(helper.make_node("Add", [f"{result}/rounded", error], [result]))
        return result

    for node in onnx.ModelProto.FromString(model.SerializeToString()).graph.node:
        data = 1 if node.op_type in ("Resize", "NonMaxSuppression") else len(node.input)
        node.input[:data] = [noisy(name) for name in node.input[:data]]
        nodes.append(node)
    for info in graph.output:
        info.name = noisy(info.name, alike=True)  # or an output that shrank to one element would be broadcast
    del graph.node[:]
    graph.node.extend(nodes)
    return shaken, sizes


def _reaches(model, values):
    """For each float tensor, the size that its errors are in proportion to: that of the grid it may be held on."""
    reach = {name: max(peak(array), 1e-3) for name, array in values.items() if array.dtype == np.float32}
    groups = []
    for node in model.graph.node:
        parts = _with_bodies(node)
        operands, kinds = {name for part in parts for name in part.input} & reach.keys(), {p.op_type for p in parts}
        least = max([bool(kinds & {*_UNIT_RANGED}), *(peak(values[name]) for name in operands)])
        reach |= {name: max(reach[name], least) for name in node.output if name in reach}
        if kinds & _SAME_SCALE:
            groups.append(reach.keys() & {*operands, *node.output})
    for group in groups * len(groups):
        reach |= dict.fromkeys(group, max((reach[name] for name in group), default=0))
    return reach


def _with_bodies(node):
    return [node, *(part for attribute in node.attribute for inner in attribute.g.node for part in _with_bodies(inner))]
