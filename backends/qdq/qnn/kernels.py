"""What HTP takes, as the QNN provider's source says and its simulator shows. The CPU runs the rest."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler.backend import Node, Precision, Scale, Tensor, Unsupported, Window, ops, resampling

FLOAT = frozenset({Precision.FLOAT})
ALL = FLOAT | {Precision.INT8, Precision.INT16}
DTypes = frozenset[np.dtype[Any]]
REALS: DTypes = frozenset({np.dtype(np.float32)})
NUMBERS: DTypes = REALS | {np.dtype(np.int32), np.dtype(np.int64)}  # it holds int64 in 32 bits
VALUES: DTypes = NUMBERS | {np.dtype(np.bool_)}
CASTABLE: DTypes = VALUES | {np.dtype(np.uint8)}
RESHAPES = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
# The provider takes these, and then fails on some or computes them wrongly.
MISHANDLED = frozenset(
    {"Asin", "GatherElements", "GatherND", "GroupNormalization", "LpNormalization", "Mod", "Reciprocal"}
    | {"ScatterElements", "ScatterND", "Softplus", "STFT", "Tan"}
)


@dataclass(frozen=True)
class Kernel:
    precisions: frozenset[Precision] = ALL
    scale: Scale = Scale.FREE
    dtypes: DTypes = REALS  # of its unquantized data
    max_rank: int = 4  # many take a fifth axis, and then fail on some sizes
    settings: tuple[int, ...] = ()  # the inputs that must be constant
    objects: Callable[[Node], str | None] | None = None


def why_on_cpu(node: Node) -> str | None:
    """Why HTP does not take the node, even once every size is fixed."""
    kernel = KERNELS.get(node.op)
    if kernel is None:
        return f"HTP has no {node.op}"
    if (dtype := node.inputs[node.op == "Where"].dtype) not in kernel.dtypes:
        return f"HTP has no {node.op} of {dtype}"
    if node.op == "Identity" and node.inputs[0].value is not None and node.output.quant:
        return "the CPU dequantizes an output that is a constant"
    if (rank := max(len(tensor.shape or ()) for tensor in node.tensors)) > kernel.max_rank:
        return f"HTP's {node.op} takes at most {kernel.max_rank} axes, not {rank}"
    if rank == 5 and any(t.dtype.kind == "i" and t.value is None and t.shape and t.rank == 5 for t in node.tensors):
        return "HTP takes integers of at most 4 axes"
    try:
        return why_misshapen(node)
    except Unsupported as error:
        return str(error)


def why_misshapen(node: Node) -> str | None:
    """What stands against the node besides its types and ranks."""
    kernel = KERNELS[node.op]
    for tensor in filter(None, map(node.input, kernel.settings)):
        if tensor.value is None and all(each.is_static for each in node.inputs[:1]):
            return f"HTP needs '{tensor.name}' to be a constant"
    if any(0 in (tensor.shape or ()) for tensor in (node.inputs[0], *node.outputs)):
        return "HTP has no empty tensors"
    return kernel.objects(node) if kernel.objects else None


def _cast(node: Node) -> str | None:
    source, result = node.inputs[0].dtype, node.output.dtype
    takes = result in CASTABLE and (result != np.int64 or source.kind == "i")
    return None if takes else f"HTP has no Cast from {source} to {result}"


def _pool(node: Node) -> str | None:
    window = Window.of(node)
    plain = window.rank == 2 and window.spans == window.kernel and not node.attr("ceil_mode") and len(node.outputs) == 1
    return None if plain else "HTP pools only images, with no dilation, ceil_mode or indices"


def _average_pool(node: Node) -> str | None:
    x, window = node.inputs[0], Window.of(node)
    usual = not any(window.pads) or ((window.kernel, window.pads) == ((3, 3), (1,) * 4) and max(window.strides) <= 2)
    miscounts = x.is_static and (x.made_by("Pad") or not usual)  # it folds a Pad into its own pads
    return _pool(node) or ("HTP's AveragePool miscounts these pads" if miscounts else None)


def is_padded_column(convolution: Node) -> bool:
    (x, weights), pads = convolution.inputs[:2], Window.of(convolution).pads
    return x.dims[3:] == (1,) and weights.dims[0] == 1 and x.dims[2] != 1 and any(pads[::2]) and not any(pads[1::2])


def _depthwise(node: Node, window: Window) -> str | None:
    strides, kernel = window.strides, window.kernel
    if node.attr("group") <= 4 and strides == (2, 2) and max(kernel) < 3:
        return "HTP's depthwise Conv of up to 4 channels is wrong with a small window and a stride of 2"
    uneven = (len(set(kernel)) > 1 and min(strides) > 1) or (len(set(strides)) > 1 and max(strides) > 2)
    sound = 1 in window.sizes and all(map(operator.le, strides, kernel))  # along a line, skipping nothing
    return "HTP cannot convert what such a strided depthwise Conv gives" if uneven and not sound else None


def _convolution(node: Node) -> str | None:
    window = Window.of(node)
    if max(window.strides) > 1 and max(window.dilations) > 1:
        return "HTP's Conv has strides or dilations, not both"
    if window.rank == 3 and window.dilations[0] > 1:
        return "HTP's Conv has no dilation in depth"
    if is_padded_column(node):
        return "HTP's Conv is wrong where it pads a single column into a single channel"
    if node.inputs[1].dims[1] == 1 and node.attr("group") > 1 and (why := _depthwise(node, window)):
        return why
    overshoots = any(
        isinstance(size, int) and stride >= max(size, 2) for stride, size in zip(window.strides, window.sizes)
    )
    return "HTP's Conv is wrong with a stride as long as its input" if overshoots else None


def _transposed_convolution(node: Node) -> str | None:
    window = Window.of(node)
    plain = max(window.dilations) == 1 and window.auto_pad == "NOTSET" and not node.attr("output_shape")
    if not plain or window.rank != 2 or node.attr("group") > 1:
        return "HTP's ConvTranspose is for images, with explicit pads and no groups or dilation"
    gaps = min(window.crops(node)) < 0 or any(map(operator.gt, window.strides, window.kernel))
    return "HTP's ConvTranspose leaves garbage where no tap reaches" if gaps else None


def _resize(node: Node) -> str | None:
    x, mode, placing = node.inputs[0], node.attr("mode"), node.attr("coordinate_transformation_mode")
    if x.rank != 4 or min(resampling.resized_axes(node), default=2) < 2:
        return "HTP resizes only the height and width of an image"
    if node.attr("antialias") or node.attr("axes") or node.attr("keep_aspect_ratio_policy") != "stretch":
        return "HTP's Resize has no antialias, axes or keep_aspect_ratio_policy"
    sizes = [pair for pair in zip(x.dims[2:], node.output.dims[2:]) if all(isinstance(size, int) for size in pair)]
    scales = resampling.given_scales(node)
    if scales and any(np.float32(int(new) / int(old)) != scale for (old, new), scale in zip(sizes, scales.array[2:])):
        return "HTP takes a Resize's scales to be the ratios of its sizes"
    if mode == "nearest" and (placing, node.attr("nearest_mode")) == ("asymmetric", "floor"):
        return None if all(int(new) % int(old) == 0 for old, new in sizes) else "HTP rounds some positions another way"
    if any(old == 1 for old, _ in sizes):
        return "HTP cannot interpolate along an axis of one element"
    centred = placing == "pytorch_half_pixel" and all(new != 1 for _, new in sizes)
    linear = mode == "linear" and (centred or placing in ("align_corners", "asymmetric", "half_pixel"))
    return None if linear else f"HTP has no {mode} Resize with these positions"


def _sampling(node: Node) -> str | None:
    return None if node.attr("mode") == "linear" else f"HTP has no {node.attr('mode')} GridSample"


def _pad(node: Node) -> str | None:
    if node.input(3) or min(node.inputs[1].ints, default=0) < 0:
        return "HTP's Pad has no axes and no negative pads"
    x, (before, after) = node.inputs[0], np.reshape(node.inputs[1].ints, (2, -1)).tolist()
    within = all(isinstance(size, str) or pad < size for size, pad in zip(x.dims, before))
    copies = node.attr("mode") in ("edge", "reflect") and within and before == after and x.rank > 2
    takes = node.attr("mode") == "constant" or copies
    return None if takes else f"HTP has no such {node.attr('mode')} Pad"


def _reduction(node: Node) -> str | None:
    axes, sizes = ops.reduced_axes(node), node.inputs[0].dims
    return None if axes and all(sizes[axis] != 1 for axis in axes) else "HTP is wrong where it reduces a single element"


def _indices(node: Node) -> str | None:
    indices = node.inputs[1].value
    from_the_start = node.marks.get("_wrapped") if indices is None else indices.min(initial=0) >= 0
    return None if from_the_start else "HTP misreads negative indices"


def _has_axes(node: Node) -> str | None:
    return None if node.output.shape != () else f"HTP has no {node.op} to a scalar"


def _two_operands(node: Node) -> str | None:
    return None if len(node.inputs) == 2 else f"HTP's {node.op} takes two operands"


def _elu(node: Node) -> str | None:
    return None if node.attr("alpha") > 0 else "HTP's Elu needs a positive alpha"


def _gather(node: Node) -> str | None:
    if node.inputs[1].rank > 2:
        return "HTP's Gather fails on some indices of more than two axes"
    return _indices(node) or _several_along_axis(node)


def _real_power(node: Node) -> str | None:
    return None if node.inputs[1].is_float else "HTP has no integer exponents"


def _several_along_axis(node: Node) -> str | None:
    return f"HTP's {node.op} fails on an axis of one element" if node.inputs[0].dims[node.attr("axis")] == 1 else None


def _arg_extremum(node: Node) -> str | None:
    if node.op == "ArgMin" and not node.inputs[0].is_float:
        return "HTP has no ArgMin of integers"
    return f"HTP's {node.op} has no select_last_index" if node.attr("select_last_index") else _several_along_axis(node)


def _running_sum(node: Node) -> str | None:
    return "HTP's CumSum has no exclusive or reverse" if node.attr("exclusive") or node.attr("reverse") else None


def _last_axis_norm(node: Node) -> str | None:
    x, *affine = (tensor for tensor in node.inputs if tensor.name)
    plain = node.attr("axis") % x.rank == x.rank - 1 and len(node.outputs) == 1
    fits = plain and all(tensor.dims == x.dims[-1:] for tensor in affine)
    return _several_along_axis(node) if fits else f"HTP's {node.op} is over the last axis, with one output"


def _top_k(node: Node) -> str | None:
    last = (node.attr("axis") + 1) % node.inputs[0].rank == 0
    return None if last and node.attr("largest") else "HTP's TopK takes the largest along the last axis"


def _rows(names: str, kernel: Kernel) -> dict[str, Kernel]:
    return dict.fromkeys(names.split(), kernel)


_SAME = Scale.SAME
KERNELS = {
    **_rows("Exp Gelu GlobalAveragePool HardSwish LeakyRelu Linear MatMul Neg Sigmoid Softmax Sqrt Tanh", Kernel()),
    **_rows("Abs Add Div Mul Sub", Kernel(dtypes=NUMBERS)),
    **_rows("Max Min", Kernel(dtypes=NUMBERS, objects=_two_operands)),
    **_rows("Log PRelu", Kernel(ALL - {Precision.INT16})),  # in 16 bits the one is wrong, and the other does not load
    **_rows("Atan Ceil Cos Floor IsNaN Round Sign Sin", Kernel(FLOAT)),
    **_rows("Equal Greater GreaterOrEqual Less LessOrEqual", Kernel(FLOAT, dtypes=NUMBERS)),
    **_rows("And Not Or Xor", Kernel(FLOAT, dtypes=VALUES)),
    "Elu": Kernel(objects=_elu),
    "Pow": Kernel(FLOAT, objects=_real_power),
    "Sum": Kernel(FLOAT, max_rank=5, objects=_two_operands),
    "Cast": Kernel(FLOAT, dtypes=CASTABLE, objects=_cast),
    "Convert": Kernel(max_rank=5),
    "Clip": Kernel(scale=_SAME, dtypes=NUMBERS, settings=(1, 2)),
    "Where": Kernel(scale=_SAME, dtypes=NUMBERS),
    **_rows("DepthToSpace Relu SpaceToDepth", Kernel(scale=_SAME)),
    "Conv": Kernel(max_rank=5, objects=_convolution),
    "ConvTranspose": Kernel(objects=_transposed_convolution),
    "AveragePool": Kernel(objects=_average_pool),
    "MaxPool": Kernel(scale=_SAME, objects=_pool),
    "Resize": Kernel(scale=_SAME, settings=(2, 3), objects=_resize),
    "GridSample": Kernel(FLOAT, objects=_sampling),
    **_rows("GRU LSTM", Kernel(FLOAT, settings=(1, 2, 3))),
    **_rows("LayerNormalization RMSNormalization", Kernel(settings=(1, 2), objects=_last_axis_norm)),
    "InstanceNormalization": Kernel(settings=(1, 2)),
    "LogSoftmax": Kernel(objects=_several_along_axis),
    "ReduceMean": Kernel(settings=(1,), objects=_reduction),
    "ReduceSum": Kernel(dtypes=NUMBERS, settings=(1,), objects=_reduction),
    **_rows("ReduceMax ReduceMin", Kernel(scale=_SAME, dtypes=NUMBERS, settings=(1,), objects=_reduction)),
    **_rows("ArgMax ArgMin", Kernel(FLOAT, dtypes=NUMBERS, objects=_arg_extremum)),
    "TopK": Kernel(FLOAT, dtypes=NUMBERS, settings=(1,), objects=_top_k),
    "CumSum": Kernel(FLOAT, dtypes=NUMBERS, settings=(1,), objects=_running_sum),
    **dict.fromkeys(RESHAPES - {"Identity"}, Kernel(scale=_SAME, dtypes=CASTABLE, max_rank=5, settings=(1,))),
    "Identity": Kernel(scale=_SAME, dtypes=VALUES, max_rank=5),
    **_rows("Concat Transpose", Kernel(scale=_SAME, dtypes=VALUES)),
    "Split": Kernel(scale=_SAME, dtypes=VALUES, settings=(1,)),
    "Tile": Kernel(scale=_SAME, dtypes=VALUES, settings=(1,), objects=_has_axes),
    "Expand": Kernel(scale=_SAME, dtypes=VALUES, max_rank=5, settings=(1,), objects=_has_axes),
    "Slice": Kernel(scale=_SAME, dtypes=CASTABLE, settings=(1, 2, 3, 4)),
    "Pad": Kernel(scale=_SAME, settings=(1, 2), objects=_pad),
    "Gather": Kernel(scale=_SAME, dtypes=VALUES, objects=_gather),
}


def is_dynamic(tensor: Tensor) -> bool:
    return tensor.value is None and not tensor.is_static
