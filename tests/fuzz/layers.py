"""Recipes for the layers of networks."""

import numpy as np
import onnx

from tests.fuzz.recipes import recipe


def image(s):
    return s.pick(4, 4) if s.chance(0.75) else s.pick(3, 5)


def window(s, x, dilates=True):
    kernel = [s.number(1, min(size, 3)) for size in x.shape[2:]]
    attrs = {"kernel_shape": kernel, "strides": [s.one(1, 1, 2, 3) for _ in kernel]}
    if s.chance(0.2) and all(stride <= size for stride, size in zip(attrs["strides"], kernel)):
        return attrs | {"auto_pad": s.one("SAME_UPPER", "SAME_LOWER", "VALID")}
    if dilates and s.chance(0.2):
        attrs["dilations"] = [s.number(1, 1 + (2 * reach - 1 <= size)) for reach, size in zip(kernel, x.shape[2:])]
    return attrs | {"pads": [size // 2 if s.chance(0.6) else s.number(0, size - 1) for size in kernel * 2]}


@recipe("Conv", "Conv", "Conv", "ConvTranspose", weight=14)
def convolution(s, op):
    x = image(s)
    channels, attrs = x.shape[1], window(s, x)
    group = s.one(1, 1, channels, 2 - channels % 2)
    each = s.one(1, 1, 2, 4)
    sizes = (group * each, channels // group) if op == "Conv" else (channels, each)
    if op == "ConvTranspose" and s.chance(0.3):
        attrs["output_padding"] = [s.number(0, stride - 1) for stride in attrs["strides"]]
    weights = (
        s.weights(*sizes, *attrs["kernel_shape"])
        if s.chance(0.95)
        else s.input(s.draw((*sizes, *attrs["kernel_shape"])))
    )
    s.add(op, x, weights, *[s.weights(group * each)] * s.chance(0.7), group=group, **attrs)


@recipe("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool", weight=5)
def pool(s, op):
    x = image(s)
    attrs = window(s, x) | ({"count_include_pad": s.one(0, 1)} if op == "AveragePool" else {})
    ceiling = {"ceil_mode": 1} if "pads" in attrs and s.chance(0.25) else {}
    s.add(op, x, outputs=2 if op == "MaxPool" and s.chance(0.05) else 1, **attrs, **ceiling)


@recipe("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", weight=2)
def global_pool(s, op):
    s.add(op, image(s))


@recipe("Resize", weight=4)
def resize(s, op):
    x = image(s)
    attrs = {
        "mode": s.one("nearest", "nearest", "linear", "linear", "cubic"),
        "coordinate_transformation_mode": s.one("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"),
        "nearest_mode": s.one("floor", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    if s.chance(0.5):
        s.add(op, x, None, [1.0, 1.0, *(s.one(2.0, 2.0, 0.5, 1.5, 3.0) for _ in x.shape[2:])], **attrs)
    else:
        s.add(op, x, None, None, [*x.shape[:2], *s.numbers(x.rank - 2, 1, 9)], **attrs)


@recipe("DepthToSpace", "SpaceToDepth", weight=2)
def blocks(s, op):
    s.add(op, s.pick(4, 4), blocksize=2, **({"mode": s.one("DCR", "CRD")} if op == "DepthToSpace" else {}))


@recipe("GridSample", weight=0.5)
def grid_sample(s, op):
    x = s.pick(4, 4)
    grid = s.either(s.rng.uniform(-1.2, 1.2, (x.shape[0], 2, 3, 2)), np.float32)
    s.add(op, x, grid, padding_mode=s.one("zeros", "border", "reflection"), align_corners=s.one(0, 1))


@recipe("RoiAlign", "NonMaxSuppression", "DFT", weight=0.7)
def special(s, op):
    boxes = np.sort(s.rng.uniform(0, 4, (4, 2, 2)), 1).reshape(4, 4).astype(np.float32)
    if op == "RoiAlign":
        s.add(op, s.pick(4, 4), s.either(boxes), [0] * 4, output_height=2, sampling_ratio=2, mode="avg")
    elif op == "DFT":
        s.add(op, s.add("Unsqueeze", s.pick(2, 2), [-1]), onesided=s.one(0, 1))
    else:
        s.add(op, s.input(boxes[None]), s.input(s.rng.random((1, 2, 4), np.float32)), [3], [0.4], [0.1], final=True)


@recipe("MatMul", weight=8)
def product(s, op):
    x = s.pick(1)
    inner, outer = x.shape[-1], s.number(1, 6)
    if s.chance(0.6):
        s.add(op, x, s.weights(inner, outer))
    elif s.chance(0.2) and x.rank > 1:
        s.add(op, s.weights(outer, x.shape[-2]), x)
    else:
        s.add(op, x, s.operand([*(s.one(1, size, size) for size in x.shape[:-2]), inner, *[outer] * s.chance(0.9)]))


@recipe("Gemm", weight=3)
def gemm(s, op):
    x, outer, flips = s.pick(2, 2), s.number(1, 6), s.numbers(2, 0, 1)
    weights = s.operand([x.shape[1 - flips[0]], outer][:: 1 - 2 * flips[1]])
    addend = [s.operand(s.one([outer], [], [x.shape[flips[0]], outer]))] * s.chance(0.7)
    s.add(op, x, weights, *addend, transA=flips[0], transB=flips[1], alpha=s.one(1.0, 0.5), beta=s.one(1.0, -2.0))


@recipe("Einsum")
def einsum(s, op):
    x = s.pick(1, 4)
    sizes = dict(zip("abcd", x.shape)) | {"z": 3}
    second, result = ("".join(s.rng.permutation(list(sizes))[: s.number(1, 3)]) for _ in range(2))
    s.add(op, x, s.operand([sizes[letter] for letter in second]), equation=f"{'abcd'[: x.rank]},{second}->{result}")


@recipe("BatchNormalization", "BatchNormalization", "InstanceNormalization", "GroupNormalization", "LRN", weight=4)
def channel_norm(s, op):
    x = image(s)
    channels = x.shape[1]
    affine = [s.weights(channels), s.weights(channels)]
    if op == "BatchNormalization":
        s.add(op, x, *affine, s.weights(channels), s.rng.uniform(0.1, 2, channels))
    elif op == "LRN":
        s.add(op, x, size=3, alpha=0.1)
    else:
        s.add(op, x, *affine, **({"num_groups": 2 - channels % 2} if op == "GroupNormalization" else {}))


@recipe("LayerNormalization", "LayerNormalization", "RMSNormalization", weight=3)
def layer_norm(s, op):
    x = s.pick(1)
    axis = s.one(-1, -1, s.axis(x))
    s.add(op, x, *(s.weights(*x.shape[axis:]) for _ in range(1 + (op[0] == "L" and s.chance(0.7)))), axis=axis)


@recipe("Attention")
def attention(s, op):
    x = s.pick(4, 4)
    s.add(op, x, s.operand(x.shape), s.operand(x.shape), is_causal=s.one(0, 1))


@recipe("com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu", weight=0.5)
def contributed(s, op):
    s.add(op, s.pick(1))


@recipe("LSTM", "GRU", "RNN")
def recurrent(s, op):
    x, ways = s.pick(3, 3), s.one(1, 1, 2)
    gates = 3 * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    weights = s.weights(ways, gates, x.shape[2]), s.weights(ways, gates, 3), s.weights(ways, 2 * gates)
    direction = "bidirectional" if ways == 2 else s.one("forward", "reverse")
    s.add(op, x, *weights, hidden_size=3, direction=direction, outputs=2)


@recipe("If", "Loop")
def control_flow(s, op):
    x = s.pick(1, 4)
    other, name = s.broadcast(x), f"b{len(s.nodes)}"

    def step(result, source):
        return f"{result} = {s.one('Add', 'Mul', 'Max')}({source}, {other.name})"

    if op == "If":
        then, otherwise = (
            onnx.parser.parse_graph(f"g () => (float[] {name}{end}) {{ {step(name + end, x.name)} }}") for end in "te"
        )
        s.add(op, s.either(s.chance(0.5)), then_branch=then, else_branch=otherwise)
    else:
        body = onnx.parser.parse_graph(
            f"g (int64 {name}i, bool {name}c, float[] {name}x) => (bool {name}d, float[] {name}y) "
            f"{{ {name}d = Identity({name}c) {step(name + 'y', name + 'x')} }}"
        )
        s.add(op, s.either(s.number(1, 3)), True, x, body=body)
