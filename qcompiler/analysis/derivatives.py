"""How a gradient on a node's output becomes one on its inputs. Close is good enough: these only rank and weigh."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from qcompiler.analysis.patches import pad, padded_shape, taps
from qcompiler.ir import Array, Node, ops, protos, schemas
from qcompiler.ir.sessions import LeanSession, SplitModel
from qcompiler.ir.windows import Window
from qcompiler.rewrites.tables import slope
from qcompiler.rewrites.weight_rows import as_rows

# (node, gradient, output, *inputs) -> a gradient for each leading input, before broadcasting is undone
Derivative = Callable[..., Sequence[Array | None]]
_AT_ONCE, _FEWEST_ROWS = 1 << 19, 64  # elements of a product, and the rows that keep BLAS at its speed
_FEWEST_FOR_A_SESSION = 4096  # elements


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    if gradient.shape != shape:
        extra = gradient.ndim - len(shape)
        axes = (*range(extra), *(extra + axis for axis, size in enumerate(shape) if size == 1))
        gradient = gradient.sum(axes).reshape(shape)
    return np.asarray(gradient, np.float32)


def _slope(function: Callable[[Node, Array, Array], Any]) -> Derivative:
    return lambda node, g, y, x, *_: [g * function(node, x, y)]


def _logistic(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _gated(x: Array, steepness: float) -> Array:
    gate = _logistic(steepness * x)
    return np.asarray(gate + steepness * x * gate * (1 - gate))


def _conv(node: Node, g: Array, y: Array, x: Array, weights: Array, *_: Any) -> list[Array]:
    groups, (shape, inner) = node.attr("group"), padded_shape(node, x.shape, y.shape)
    kernel = weights.reshape(groups, -1, weights.shape[1], math.prod(weights.shape[2:]))
    grouped = g.reshape(len(g), groups, kernel.shape[1], -1)
    if kernel.shape[-1] == 1 and x.shape[2:] == y.shape[2:] == shape[2:]:
        return [(kernel[..., 0].swapaxes(1, 2) @ grouped).reshape(x.shape)]
    (outputs, inputs, count), parts = kernel.shape[1:], list(taps(node, y.shape))
    total = np.zeros(shape, np.float32)
    by_group = total.reshape(len(g), groups, inputs, *shape[2:])
    width = max(_AT_ONCE // max(len(g) * groups * count * grouped.shape[-1], 1), _FEWEST_ROWS // count, 1)
    for some in (slice(start, start + width) for start in range(0, inputs, width)):
        matrix = kernel[:, :, some].reshape(groups, outputs, -1).swapaxes(1, 2)
        products = matrix * grouped if outputs == 1 else matrix @ grouped
        products = products.reshape(len(g), groups, -1, count, *y.shape[2:])
        for tap, part in enumerate(parts):
            by_group[:, :, some, *part[2:]] += products[:, :, :, tap]
    return [total[inner]]


def flipped_convolution(node: Node) -> Derivative | None:
    """The convolution with the flipped kernel, on ONNX Runtime, where that beats BLAS and its copy is small."""
    if not (node.op == "Conv" and ops.has_weights(node) and node.inputs[0].is_static and node.output.is_static):
        return None
    rows = as_rows(node)
    (_, outputs, inputs, count), strided = rows.shape, max(Window.of(node).strides) > 1
    if not ops.is_channelwise(node) and (count == 1 or strided or 2 * inputs < outputs):
        return None
    if rows.size > node.output.typical_size:
        return None
    window, source, result = Window.of(node), node.inputs[0].static_shape, node.output.static_shape
    spread = [(count - 1) * stride + 1 for count, stride in zip(result[2:], window.strides)]
    starts = [part.start for part in padded_shape(node, source, result)[1][2:]]
    pads = [span - 1 - start for span, start in zip(window.spans, starts)]
    pads += [size + start - length for size, start, length in zip(source[2:], starts, spread)]
    if min(pads) < 0 or node.output.typical_size < _FEWEST_FOR_A_SESSION or node.output.dtype != np.float32:
        return None
    flipped = rows.swapaxes(1, 2)[..., ::-1].reshape(source[1], outputs, *window.kernel)
    attributes = {"group": len(rows), "dilations": window.dilations, "pads": pads}
    graph = onnx.helper.make_graph(
        [protos.node_proto("Conv", ["g", "w"], ["x"], attributes, "conv")],
        "derivative",
        [onnx.helper.make_tensor_value_info("g", onnx.TensorProto.FLOAT, [*result[:2], *spread])],
        [onnx.ValueInfoProto(name="x")],
        [onnx.numpy_helper.from_array(flipped, "w")],
    )
    session = LeanSession(SplitModel(protos.model_proto(graph, schemas.OPSET), {}), 1, [(source, node.output.dtype)])

    def derivative(node: Node, g: Array, *_: Any) -> list[Array]:
        if strided:
            dense, g = g, np.zeros((*result[:2], *spread), np.float32)
            g[:, :, *(slice(None, None, stride) for stride in window.strides)] = dense
        return session.run(None, {"g": np.ascontiguousarray(g, np.float32)})

    return derivative


def _conv_transpose(node: Node, g: Array, y: Array, x: Array, weights: Array, *_: Any) -> list[Array]:
    """The convolution that it is the transpose of."""
    groups, padded = node.attr("group"), pad(node, g, x.shape)
    kernel = weights.reshape(groups, -1, weights.shape[1], math.prod(weights.shape[2:]))
    grouped = (padded[part].reshape(len(g), groups, weights.shape[1], -1) for part in taps(node, x.shape))
    return [np.reshape(sum(kernel[..., tap] @ part for tap, part in enumerate(grouped)), x.shape)]


def _depth_to_space(node: Node, g: Array, y: Array, x: Array) -> list[Array]:
    (batch, _, height, width), block = x.shape, node.attr("blocksize")
    order = (0, 1, 3, 5, 2, 4) if node.attr("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    return [g.reshape(batch, -1, height, block, width, block).transpose(order).reshape(x.shape)]


def _space_to_depth(node: Node, g: Array, y: Array, x: Array) -> list[Array]:
    block = node.attr("blocksize")
    return [g.reshape(len(g), block, block, -1, *y.shape[2:]).transpose(0, 3, 4, 1, 5, 2).reshape(x.shape)]


def _tile(node: Node, g: Array, y: Array, x: Array, repeats: Array) -> list[Array]:
    return [g.reshape([size for pair in zip(repeats, x.shape) for size in pair]).sum(tuple(range(0, 2 * x.ndim, 2)))]


def _max_pool(node: Node, g: Array, y: Array, x: Array) -> list[Array]:
    shape, inner = padded_shape(node, x.shape, y.shape)
    total, padded, unclaimed = np.zeros(shape, np.float32), pad(node, x, y.shape, -np.inf), g
    for part in taps(node, y.shape):
        share = unclaimed * (padded[part] == y)
        unclaimed = unclaimed - share
        total[part] += share
    return [total[inner]]


def _average_pool(node: Node, g: Array, y: Array, x: Array) -> list[Array]:
    """An axis at a time, since a window may have thousands of taps."""
    (shape, inner), window = padded_shape(node, x.shape, y.shape), Window.of(node)
    for axis, (size, dilation, stride) in enumerate(zip(window.kernel, window.dilations, window.strides), 2):
        shares = np.moveaxis(g, axis, 0) / size
        total = np.zeros((shape[axis], *shares.shape[1:]), np.float32)
        for start in range(0, size * dilation, dilation):
            total[start::stride][: len(shares)] += shares
        g = np.moveaxis(total, 0, axis)
    return [g[inner]]


def _resize(node: Node, g: Array, y: Array, x: Array, *_: Any) -> list[Array]:
    for axis, (before, after) in enumerate(zip(x.shape, y.shape)):
        if before != after:
            distance = np.abs(
                np.clip((np.arange(after) + 0.5) * before / after - 0.5, 0, before - 1)[:, None] - np.arange(before)
            )
            matrix = distance < 0.5 if node.attr("mode") == "nearest" else np.maximum(1 - distance, 0)
            g = np.moveaxis(np.moveaxis(g, axis, -1) @ matrix.astype(np.float32), -1, axis)
    return [g]


def _reduce(node: Node, g: Array, y: Array, x: Array, *_: Any) -> list[Array]:
    axes = list(range(2, x.ndim)) if node.op.startswith("Global") else ops.reduced_axes(node)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    if node.op in ("ReduceMax", "ReduceMin", "GlobalMaxPool"):
        return [g.reshape(kept) * (x == y.reshape(kept))]
    return [np.broadcast_to(g.reshape(kept) * (1 if node.op == "ReduceSum" else y.size / x.size), x.shape)]


def _scatter(x: Array, index: Any, g: Array) -> list[Array]:
    total = np.zeros(x.shape, np.float32)
    total[index] = g
    return [total]


def _gather(node: Node, g: Array, y: Array, x: Array, indices: Array) -> list[Array]:
    total = np.zeros(x.shape, np.float32)
    index: Any = (*[slice(None)] * (node.attr("axis") % x.ndim), indices)
    np.add.at(total, index, g)
    return [total]


def _unpad(node: Node, g: Array, y: Array, x: Array, pads: Array, *_: Any) -> list[Array]:
    return [g[tuple(slice(before, before + size) for before, size in zip(pads, x.shape))]]


def _layer_norm(node: Node, g: Array, y: Array, x: Array, scale: Array, *_: Any) -> list[Array]:
    return [_normalized(node, g * scale, x, tuple(range(node.attr("axis") % x.ndim, x.ndim)))]


def _group_norm(node: Node, g: Array, y: Array, x: Array, scale: Array, *_: Any) -> list[Array]:
    groups = len(x), node.attr("num_groups") if node.op == "GroupNormalization" else x.shape[1], -1
    scaled = g.reshape(len(x), len(scale), -1) * scale[:, None]
    return [_normalized(node, scaled.reshape(groups), x.reshape(groups), (2,)).reshape(x.shape)]


def _normalized(node: Node, g: Array, x: Array, axes: tuple[int, ...]) -> Array:
    if node.op != "RMSNormalization":
        x, g = x - x.mean(axes, keepdims=True), g - g.mean(axes, keepdims=True)
    power = (x * x).mean(axes, keepdims=True) + node.attr("epsilon")
    return np.asarray((g - x * (g * x).mean(axes, keepdims=True) / power) / np.sqrt(power))


def _batch_norm(node: Node, g: Array, y: Array, x: Array, scale: Array, *others: Array) -> list[Array]:
    return [g * (scale / np.sqrt(others[-1] + node.attr("epsilon"))).reshape(-1, *[1] * (x.ndim - 2))]


def _clamp(
    node: Node, g: Array, y: Array, x: Array, low: Array | None = None, high: Array | None = None
) -> list[Array]:
    inside = x > 0 if node.op == "Relu" else x >= (-np.inf if low is None else low)
    if high is not None:
        inside &= x <= high
    reader = node.output.sole_consumer
    fresh = reader is not None and reader.op == "Conv"  # so nothing else holds this gradient
    return [np.multiply(g, inside, out=g if fresh else None)]


def _concat(node: Node, g: Array, y: Array, *parts: Array) -> list[Array]:
    return np.split(g, np.cumsum([part.shape[node.attr("axis")] for part in parts])[:-1], node.attr("axis"))


def _slice(node: Node, g: Array, y: Array, x: Array, *_: Any) -> list[Array]:
    return _scatter(x, tuple(ops.slice_ranges(node).get(axis, slice(None)) for axis in range(x.ndim)), g)


_SLOPES: Mapping[str, Callable[[Node, Array, Array], Any]] = {
    "Abs": lambda node, x, y: np.sign(x),
    "Cos": lambda node, x, y: -np.sin(x),
    "Elu": lambda node, x, y: np.where(x > 0, 1, y + node.attr("alpha")),
    "Erf": lambda node, x, y: 1.128 * np.exp(-x * x),
    "Exp": lambda node, x, y: y,
    "Gelu": lambda node, x, y: _gated(x, 1.702),
    "HardSigmoid": lambda node, x, y: ((y > 0) & (y < 1)) * np.float32(node.attr("alpha")),
    "HardSwish": lambda node, x, y: np.where(np.abs(x) < 3, x / 3 + 0.5, x > 0),
    "LeakyRelu": lambda node, x, y: np.where(x > 0, np.float32(1), np.float32(node.attr("alpha"))),
    "Log": lambda node, x, y: 1 / x,
    "Mish": lambda node, x, y: (gate := np.tanh(np.logaddexp(0, x))) + x * _logistic(x) * (1 - gate * gate),
    "Neg": lambda node, x, y: -1,
    "Reciprocal": lambda node, x, y: -y * y,
    "Rsqrt": lambda node, x, y: -0.5 * y * y * y,
    "Sigmoid": lambda node, x, y: y * (1 - y),
    "Sin": lambda node, x, y: np.cos(x),
    "Softplus": lambda node, x, y: _logistic(x),
    "Sqrt": lambda node, x, y: 0.5 / y,
    "Swish": lambda node, x, y: _gated(x, node.attr("alpha")),
    "Table": lambda node, x, y: slope(node, x),
    "Tanh": lambda node, x, y: 1 - y * y,
}
_RESHAPED: Derivative = lambda node, g, y, x, *_: [g.reshape(x.shape)]  # noqa: E731
_EXTREMUM: Derivative = lambda node, g, y, *operands: [g * (x == y) for x in operands]  # noqa: E731
# The derivatives of these, and of layers, read only the shapes of activations.
LINEAR = ops.MOVEMENTS | {"Add", "GlobalAveragePool", "ReduceMean", "ReduceSum", "Resize", "Sub"}
DERIVATIVES: Mapping[str, Derivative] = {
    **{op: _slope(function) for op, function in _SLOPES.items()},
    **dict.fromkeys(ops.RESHAPES, _RESHAPED),
    **dict.fromkeys(
        ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "GlobalAveragePool", "GlobalMaxPool"), _reduce
    ),
    **dict.fromkeys(("Max", "Min"), _EXTREMUM),
    **dict.fromkeys(ops.CLAMPS, _clamp),
    **dict.fromkeys(ops.NORMS, _layer_norm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), _group_norm),
    **dict.fromkeys(("Add", "Sum"), lambda node, g, y, *terms: [g] * len(terms)),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Div": lambda node, g, y, a, b: [g / b, -g * y / b],
    "Expand": lambda node, g, y, x, _: [g],
    "Gather": _gather,
    "Linear": lambda node, g, y, x, weights, *_: [g @ weights],
    "LogSoftmax": lambda node, g, y, x: [g - np.exp(y) * g.sum(node.attr("axis"), keepdims=True)],
    "MatMul": lambda node, g, y, a, b: [g @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ g],
    "MaxPool": _max_pool,
    "Mul": lambda node, g, y, a, b: [g * b, None if node.inputs[1].value is not None else g * a],
    "Pad": _unpad,
    "Pow": lambda node, g, y, x, power: [g * power * x ** (power - 1)],
    "PRelu": lambda node, g, y, x, slope: [np.where(x > 0, g, g * slope)],
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda node, g, y, x: [y * (g - (g * y).sum(node.attr("axis"), keepdims=True))],
    "SpaceToDepth": _space_to_depth,
    "Sub": lambda node, g, y, a, b: [g, -g],
    "Tile": _tile,
    "Transpose": lambda node, g, y, x: [g.transpose(np.argsort(node.attr("perm")))],
    "Where": lambda node, g, y, test, a, b: [None, np.where(test, g, 0), np.where(test, 0, g)],
}
