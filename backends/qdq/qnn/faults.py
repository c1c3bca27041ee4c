"""Forms that the QNN provider takes and then gets wrong in silence, each with one that it gets right."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from qcompiler.backend import (
    Builder,
    Context,
    Graph,
    Node,
    Precision,
    Quant,
    Replacement,
    Stage,
    Tensor,
    Window,
    graph_pass,
    ops,
    rewrite,
)
from qcompiler.backends.qdq.qnn.decompositions import average_by_convolution, stride_afterward
from qcompiler.backends.qdq.qnn.kernels import RESHAPES, why_on_cpu

_Rule = Callable[[Builder, Node], Replacement]
_FEW_INDICES = 16
_BIAS_ROOM = 2.0**30
_LOWEST_EXPONENT = -20.0
_GELU_DIP = 0.17
_TINIEST_HALF = 2.0**-24
_LARGEST = float(np.finfo(np.float32).max)


@graph_pass("avoid-htp-faults", Stage.EXPORT, needed_by=lambda options: "HTP")
def avoid_faults(graph: Graph, context: Context) -> None:
    """Write in another way the clamps, casts and products that HTP would get wrong."""
    for rules in _ROUNDS:
        rewrite(graph, partial(_apply, rules), bodies=False)


def _apply(rules: Mapping[str, _Rule], b: Builder, node: Node) -> Replacement:
    return rules[node.op](b, node) if node.op in rules else None


def _on(tensor: Tensor, quant: Quant | None) -> Tensor:
    tensor.quant = quant
    return tensor


def fenced(b: Builder, x: Tensor) -> Tensor:
    """The same values, after an op that HTP neither drops nor fuses the ops on its two sides across."""
    return _on(b.Max(x, _on(b.const(x.quant.bounds[0]), x.quant)), x.quant) if x.quant else b.Max(x, b.Min(x, 0.0))


def _clip(b: Builder, node: Node) -> Replacement:
    """A Clip beside a Q/DQ pair is dropped, as if the pair's range always did its work."""
    x, quant, bounds = node.inputs[0], node.output.quant, ops.clamp_bounds(node)
    if bounds is None or not x.is_float:
        return None
    (low, high), (least, most) = bounds, quant.bounds if quant else (-_LARGEST, _LARGEST)
    if low > least:
        x = _on(b.Relu(x) if low == 0 else b.Max(x, _on(b.const(low), quant)), quant)
    return _on(b.Min(x, _on(b.const(high), quant)), quant) if high < most else x


def _cast(b: Builder, node: Node) -> Replacement:
    x, result = node.inputs[0], node.output.dtype
    if why_on_cpu(node):
        return None
    if x.dtype == np.uint8 and result == np.float32:  # its bytes would be read as codes
        return b.cast(b.cast(x, np.int32), result)
    if x.dtype.kind == "i" and result == np.bool_:  # a negative number would be false
        return b.Greater(b.Abs(x), 0)
    if x.dtype.kind == "i" and result == np.uint8:  # it would saturate, where it should wrap
        rest = b.Sub(x, b.Mul(b.Div(x, 256), 256))
        return b.cast(b.Where(b.Less(rest, 0), b.Add(rest, 256), rest), result)
    return None


def _quotient(b: Builder, node: Node) -> Replacement:
    """An integer divided by a power of two is shifted, which rounds a negative one down."""
    x, divisor = node.inputs
    if x.is_float or why_on_cpu(node) or not (divisor.scalar or 0) > 1:
        return None
    size = b.Div(b.Abs(x), divisor)
    return b.Where(b.Less(x, 0), b.Sub(0, size), size)


def _epsilon(b: Builder, node: Node) -> Replacement:
    """One that float16 rounds to zero no longer guards a division."""
    tiny = [t for t in node.inputs if t.is_float and not t.quant and 0 < (t.scalar or 0) < _TINIEST_HALF]
    operands = (np.full_like(t.array, _TINIEST_HALF) if t in tiny else t for t in node.inputs)
    return b.again(node, *operands) if tiny else None


def _linear(b: Builder, node: Node) -> Replacement:
    """Only on a matrix is it one Gemm. Otherwise there is no pair between its MatMul and its Add, so both are float."""
    x, weights = node.inputs[:2]
    if x.rank == 2:
        return None
    rows = _on(b.again(node, b.reshape(x, [-1, weights.extent(1)]), *node.inputs[1:]), node.output.quant)
    return b.reshape(rows, [*b.sizes(x)[:-1], weights.extent(0)])


def _matmul(b: Builder, node: Node) -> Replacement:
    """Its right operand is cut to 8 bits. Written out, that is simulated, and spends no bit on headroom."""
    left, right = node.inputs
    if node.precision is not Precision.INT16 or right.quant is None or right.value is not None:
        return None
    low, high = right.quant.bounds
    if seen := right.observed:
        low, high = max(low, seen.low), min(high, seen.high)
    return b.MatMul(left, _on(b.Convert(right), Quant.covering(low, high, np.uint8)))


def _layer_norm(b: Builder, node: Node) -> Replacement:
    """In 16 bits, one without a bias is refused."""
    x, scale = node.inputs[:2]
    if node.precision is not Precision.INT16 or node.input(2):
        return None
    return b.again(node, x, scale, _on(b.const(np.zeros(scale.static_shape)), scale.quant))


def _instance_norm(b: Builder, node: Node) -> Replacement:
    """Only with a 32-bit bias does it run in integers. Otherwise it needs float16, which some chips lack."""
    x, scale, bias = node.inputs
    if not (x.quant and scale.quant and bias.quant and bias.value is not None):
        return None
    values = bias.quant.dequantize(bias.value)
    step = max(x.quant.step * scale.quant.step, float(np.abs(values).max()) / _BIAS_ROOM)
    return b.again(node, x, scale, _on(b.const(values), Quant.of(step, 0, np.int32)))


def _embedding(b: Builder, node: Node) -> Replacement:
    """HTP gathers no plain int8, but it does gather codes, here with a step of one."""
    lookup = node.inputs[0].made_by("Gather") if node.output.is_float else None
    table = lookup and lookup.inputs[0]
    if not lookup or not table or table.value is None or table.dtype != np.int8:
        return None
    codes = Tensor(b.fresh("codes"), np.float32, table.shape)
    codes.value, codes.quant = table.value.view(np.uint8) ^ 128, Quant.of(1, 128, np.uint8)
    return b.Convert(b.again(lookup, codes, lookup.inputs[1]))


def _exponential(b: Builder, node: Node) -> Replacement:
    """In float it gives garbage far below zero, where float16 has only zero for it."""
    return None if node.precision.static or why_on_cpu(node) else b.Exp(b.Max(node.inputs[0], _LOWEST_EXPONENT))


def _coarse_rectifier(b: Builder, node: Node) -> Replacement:
    """In 16 bits its table is wrong over a wide range, where a step already hides how it differs from a Relu."""
    dip = abs(node.attr("alpha")) if node.op == "Elu" else _GELU_DIP
    coarse = node.precision is Precision.INT16 and node.output.quant and node.output.quant.step > dip
    return b.Relu(node.inputs[0]) if coarse else None


def _average_pool(b: Builder, node: Node) -> Replacement:
    """In float it miscounts even the usual pads."""
    padded = any(Window.of(node).pads)
    return average_by_convolution(b, node) if padded and not (node.precision.static or why_on_cpu(node)) else None


def _max_pool(b: Builder, node: Node) -> Replacement:
    """In float it is wrong, or crashes, on strided windows that are not square, or are 2x2 and padded on the left."""
    window = Window.of(node)
    usual = len(set(window.kernel)) == 1 and not (window.kernel == (2, 2) and window.pads[1])
    return None if node.precision.static or usual or why_on_cpu(node) else stride_afterward(b, node)


def _pool_after_pad(b: Builder, node: Node) -> Replacement:
    """It takes the Pad for padding of its own, and then reads memory that nothing wrote."""
    x, joined = node.inputs[0], node.inputs[0].made_by("Concat")
    padded = x.made_by("Pad") or (joined and any(part.value is not None for part in joined.inputs))
    if not (padded and x.is_float and x.is_static and x.rank > 2) or why_on_cpu(node):
        return None
    return b.again(node, fenced(b, x), *node.operands[1:])


def _extremum_of_one(b: Builder, node: Node) -> Replacement:
    """Of a tensor and itself, it spoils the results of other ops."""
    return node.inputs[0] if node.output.quant and len(set(node.inputs)) == 1 else None


def _product_with_zeros(b: Builder, node: Node) -> Replacement:
    """In float it is folded into what follows, which may then not load."""
    x, zeros = sorted(node.inputs, key=lambda tensor: tensor.value is not None)
    if node.precision.static or not x.is_float or zeros.value is None or zeros.value.any() or why_on_cpu(node):
        return None
    return b.Min(b.Relu(x), zeros)


def _after_five_axes(b: Builder, node: Node) -> Replacement:
    """It would be moved before the Reshape, where a slope has no kernel for codes, and a Sigmoid none for floats."""
    x, reshape = node.inputs[0], node.inputs[0].made_by(*RESHAPES)
    lacks = not x.quant if node.op == "Sigmoid" else x.quant
    if not (lacks and reshape and x.is_static and len(reshape.inputs[0].shape or ()) >= 5):
        return None
    return b.again(node, fenced(b, x), *node.operands[1:])


def _convolution_after_pad(b: Builder, node: Node) -> Replacement:
    """In float, the two are run as one, wrongly."""
    x = node.inputs[0]
    if node.precision.static or not x.made_by("Pad") or why_on_cpu(node):
        return None
    return b.again(node, fenced(b, x), *node.operands[1:])


def _convolution(b: Builder, node: Node) -> Replacement:
    """In float, a depthwise one is wrong from a stride of 3, and one with a single output channel from 2."""
    outputs, inputs = node.inputs[1].dims[:2]
    longest = 2 if inputs == 1 else 1 if outputs == 1 else math.inf
    return None if node.precision.static or max(Window.of(node).strides) <= longest else stride_afterward(b, node)


def _depthwise_after_crop(b: Builder, node: Node) -> Replacement:
    """It would read the image as it was before the crop. An op between the two prevents that."""
    x, crop = node.inputs[0], node.inputs[0].made_by("Slice", "Split")
    if not (x.quant and crop and node.inputs[1].dims[1] == 1 and crop.inputs[0].dims[2:] != x.dims[2:]):
        return None
    return b.again(node, fenced(b, x), *node.operands[1:])


def _pad(b: Builder, node: Node) -> Replacement:
    """Where the innermost axis is padded only at its end, the padding may be garbage."""
    x = node.inputs[0]
    if not x.is_float or why_on_cpu(node) or not x.is_static or node.attr("mode") != "constant":
        return None
    before, after = np.reshape(node.inputs[1].ints, (2, -1))
    moved = np.array([after[axis] * (_may_be_innermost(x, axis) and not before[axis]) for axis in range(x.rank)])
    if not moved.any():
        return None
    y = b.again(node, x, [*(before + moved), *(after - moved)], node.input(2))
    for axis in map(int, np.flatnonzero(moved)):
        y = _rolled(b, y, axis, moved[axis])
    return y


def _concat(b: Builder, node: Node) -> Replacement:
    """One that ends in a constant of equal codes is run as such a Pad."""
    *others, last = node.inputs
    axis = node.attr("axis") % last.rank
    pads = last.quant and last.value is not None and last.value.size and not np.ptp(last.value)
    if not pads or not _may_be_innermost(last, axis) or why_on_cpu(node) or not node.output.is_static:
        return None
    return _rolled(b, b.again(node, last, *others), axis, last.extent(axis))


def _may_be_innermost(x: Tensor, axis: int) -> bool:
    """The last axis, or else the channels, once the runtime has moved them there."""
    return axis in (1, x.rank - 1)


def _rolled(b: Builder, x: Tensor, axis: int, count: int) -> Tensor:
    """With its first elements moved to the end. A Slice or a Concat would be folded into a Pad again."""
    return b.Gather(x, np.roll(np.arange(x.extent(axis), dtype=np.int32), -count), axis=axis)


def _sum_of_columns(b: Builder, node: Node) -> Replacement:
    """Of two columns of codes, it may add only the first row."""
    y = node.output
    if not (y.quant and y.is_static and y.dims[1:] == (1,) and all(x.shape == y.shape for x in node.inputs)):
        return None
    if any(x.value is not None for x in node.inputs):
        return None
    return b.reshape(_on(b.Add(*(b.reshape(x, [-1]) for x in node.inputs)), y.quant), y.static_shape)


def _weighted_sum(b: Builder, node: Node) -> Replacement:
    """In 8 bits, a sum of two products by a number is wrong if the two numbers differ in sign."""
    if node.precision is not Precision.INT8 or len(signs := {_sign_of_factor(x) for x in node.inputs}) < 2:
        return None
    return None if 0 in signs else b.again(node, fenced(b, node.inputs[0]), node.inputs[1])


def _sign_of_factor(x: Tensor) -> int:
    """0 unless the tensor is another one scaled by a number."""
    product = x.made_by("Mul", "Div")
    numbers = (
        [t.quant.dequantize(t.array) for t in product.inputs if t.quant and t.scalar is not None] if product else []
    )
    return int(np.sign(numbers[0].item())) if numbers else 0


def _gather(b: Builder, node: Node) -> Replacement:
    """With many indices it gathers the wrong codes, except from a matrix or along the last axis.

    Along the last axis but one of several matrices, it also misreads indices that come from outside its partition.
    """
    x, indices = node.inputs
    axis, last = node.attr("axis") % x.rank, x.rank - 1
    many = x.quant and last >= 2 and axis != last and indices.typical_size > _FEW_INDICES
    batched = axis == last - 1 and indices.value is None and x.is_static and math.prod(x.static_shape[:axis]) > 1
    if not (many or batched) or why_on_cpu(node):
        return None
    y = b.again(node, b.move_axis(x, axis, last), indices, axis=last)
    return b.transpose(y, [*range(axis), *range(last, y.rank), *range(axis, last)])


def _reshape(b: Builder, node: Node) -> Replacement:
    """Codes cannot be reshaped to five axes if there is only one, or straight from a Gemm, which would absorb that."""
    x, y = node.inputs[0], node.output
    if not (x.quant and y.is_static and y.rank == 5):
        return None
    if y.typical_size == 1:
        return b.Expand(b.reshape(x, [1]), [1] * 5)
    return b.reshape(fenced(b, x), y.static_shape) if x.made_by("Linear") else None


def _from_five_axes(b: Builder, node: Node) -> Replacement:
    """Where the last of them has one element, codes can be relied on to become only a vector."""
    x, y = node.inputs[0], node.output
    if not (x.quant and x.is_static and y.is_static and x.dims[4:] == (1,) and y.rank > 1) or why_on_cpu(node):
        return None
    return b.reshape(fenced(b, b.reshape(x, [x.typical_size])), y.static_shape)


# Each round sees what those before it wrote.
_ROUNDS: tuple[Mapping[str, _Rule], ...] = (
    {"Max": _extremum_of_one, "Min": _extremum_of_one, **dict.fromkeys(RESHAPES, _from_five_axes)},
    {
        "Add": _sum_of_columns,
        "AveragePool": _average_pool,
        "Cast": _embedding,
        "Clip": _clip,
        "Concat": _concat,
        "Conv": _convolution_after_pad,
        **dict.fromkeys(("Elu", "Gelu"), _coarse_rectifier),
        "Exp": _exponential,
        "InstanceNormalization": _instance_norm,
        "LayerNormalization": _layer_norm,
        "Linear": _linear,
        "MatMul": _matmul,
        "MaxPool": _max_pool,
        "Mul": _product_with_zeros,
        "Pad": _pad,
        "Reshape": _reshape,
    },
    {"Add": _epsilon, "Cast": _cast, "Conv": _convolution, "Div": _quotient, "Max": _epsilon},
    {
        "Add": _weighted_sum,
        "Conv": _depthwise_after_crop,
        "Gather": _gather,
        **dict.fromkeys(("AveragePool", "GlobalAveragePool", "ReduceMean"), _pool_after_pad),
        **dict.fromkeys(("LeakyRelu", "PRelu", "Sigmoid"), _after_five_axes),
    },
)
