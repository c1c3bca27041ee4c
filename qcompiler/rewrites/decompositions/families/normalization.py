"""Normalizations, as reductions and arithmetic."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.registry import decomposes

_MEAN_VARIANCE_EPSILON = 1e-9  # fixed by the op's definition


def _standardize(b: Builder, x: Tensor, axes: list[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """x with a mean of 0 and a variance of 1; its mean; and its variance."""
    mean = b.ReduceMean(x, axes)
    centred = b.Sub(x, mean)
    variance = _mean_square(b, centred, axes)
    return b.Mul(centred, b.Rsqrt(b.Add(variance, epsilon))), mean, variance


def _mean_square(b: Builder, x: Tensor, axes: list[int]) -> Tensor:
    return b.ReduceMean(b.Mul(x, x), axes)


def _affine(b: Builder, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    if scale.value is None or (scale.value != 1).any():
        x = b.Mul(x, scale)
    return b.Add(x, bias) if bias and (bias.value is None or bias.value.any()) else x


def _channel_affine(b: Builder, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    shape = [*b.sizes(scale), *[1] * (x.rank - 1 - scale.rank)]
    return _affine(b, x, b.reshape(scale, shape), b.reshape(bias, shape))


@decomposes("BatchNormalization")
def batch_norm(b: Builder, node: Node) -> Replacement:
    x, scale, bias, mean, variance = node.inputs
    if not node.attr("training_mode"):
        gain = b.Div(scale, b.Sqrt(b.Add(variance, node.attr("epsilon"))))
        return _channel_affine(b, x, gain, b.Sub(bias, b.Mul(mean, gain)))
    normal, *current = _standardize(b, x, [0, *range(2, x.rank)], node.attr("epsilon"))
    momentum = node.attr("momentum")
    running = [
        b.Add(b.Mul(old, momentum), b.Mul(b.reshape(new, [-1]), 1 - momentum))
        for old, new in zip((mean, variance), current)
    ]
    return [_channel_affine(b, normal, scale, bias), *running]


@decomposes("LayerNormalization", fragile=True)
def layer_norm(b: Builder, node: Node) -> Replacement:
    x, epsilon = node.inputs[0], node.attr("epsilon")
    normal, mean, variance = _standardize(b, x, list(range(node.attr("axis") % x.rank, x.rank)), epsilon)
    return [_affine(b, normal, node.inputs[1], node.input(2)), mean, b.Rsqrt(b.Add(variance, epsilon))]


@decomposes("RMSNormalization", fragile=True)
def rms_norm(b: Builder, node: Node) -> Replacement:
    x, scale = node.inputs
    power = _mean_square(b, x, list(range(node.attr("axis") % x.rank, x.rank)))
    return _affine(b, b.Mul(x, b.Rsqrt(b.Add(power, node.attr("epsilon")))), scale, None)


@decomposes("InstanceNormalization", fragile=True)
def instance_norm(b: Builder, node: Node) -> Replacement:
    x, scale, bias = node.inputs
    return _channel_affine(b, _standardize(b, x, list(range(2, x.rank)), node.attr("epsilon"))[0], scale, bias)


@decomposes("GroupNormalization", fragile=True)
def group_norm(b: Builder, node: Node) -> Replacement:
    """Only the statistics are reshaped into groups, so the data stays in whichever layout it has."""
    x, scale, bias = node.inputs
    groups, channels, space = node.attr("num_groups"), x.extent(1), list(range(2, x.rank))

    def group_mean(values: Tensor) -> Tensor:
        grouped = b.reshape(b.ReduceMean(values, space) if space else values, [-1, groups, channels // groups])
        spread = b.Mul(b.ReduceMean(grouped, [2]), np.ones(channels // groups, np.float32))
        return b.reshape(spread, [-1, channels, *[1] * len(space)])

    centred = b.Sub(x, group_mean(x))
    inverse = b.Rsqrt(b.Add(group_mean(b.Mul(centred, centred)), node.attr("epsilon")))
    return _channel_affine(b, b.Mul(centred, inverse), scale, bias)


@decomposes("MeanVarianceNormalization", fragile=True)
def mean_variance_norm(b: Builder, node: Node) -> Replacement:
    x, axes = node.inputs[0], list(node.attr("axes"))
    centred = b.Sub(x, b.ReduceMean(x, axes))
    return b.Div(centred, b.Add(b.Sqrt(_mean_square(b, centred, axes)), _MEAN_VARIANCE_EPSILON))


@decomposes("LpNormalization", fragile=True)
def lp_norm(b: Builder, node: Node) -> Replacement:
    """A vector of zeros stays zero, and one whose squares underflow stays small."""
    x, axes, p = node.inputs[0], [node.attr("axis")], node.attr("p")
    norm = b.ReduceSum(b.Abs(x), axes) if p == 1 else b.Sqrt(b.ReduceSum(b.Mul(x, x), axes))
    return b.Div(x, b.Max(norm, np.finfo(np.float32).tiny ** (1 / p)))
