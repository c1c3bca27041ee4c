"""Recipes for ops that few networks have."""

import numpy as np
import onnx

from tests.fuzz.layers import image, window
from tests.fuzz.recipes import recipe
from tests.fuzz.sketch import Rejected


@recipe("GlobalLpPool", "MeanVarianceNormalization", "CenterCropPad", weight=0.6)
def of_images(s, op):
    x = s.pick(4, 4)
    if op == "CenterCropPad":
        s.add(op, x, s.numbers(2, 1, 7), axes=[2, 3])
    else:
        s.add(op, x, **({"p": s.one(1, 2, 3)} if op == "GlobalLpPool" else {"axes": s.one([0, 2, 3], [2, 3], [1])}))


@recipe("MaxUnpool", weight=0.2)
def unpool(s, op):
    x = s.pick(4, 4)
    attrs = {"kernel_shape": [min(size, 2) for size in x.shape[2:]], "strides": [2, 2]}
    s.add(op, *s.add("MaxPool", x, outputs=2, **attrs), **attrs)


@recipe("Col2Im", weight=0.2)
def fold_columns(s, op):
    size, block, stride = s.numbers(2, 3, 5), s.numbers(2, 1, 3), s.one(1, 2)
    count = np.prod((np.subtract(size, block)) // stride + 1)
    s.add(op, s.input(s.draw([s.one(1, 2), 2 * np.prod(block), count])), size, block, strides=[stride] * 2)


@recipe("DeformConv", weight=0.2)
def deformable(s, op):
    x = s.pick(4, 4)
    offsets = s.rng.uniform(-1.5, 1.5, (x.shape[0], 18, *x.shape[2:]))
    s.add(op, x, s.weights(2, x.shape[1], 3, 3), s.either(offsets, np.float32), s.weights(2), pads=[1] * 4)


@recipe("AffineGrid", weight=0.2)
def affine_grid(s, op):
    s.add(op, s.input(s.draw((2, 2, 3))), [2, 1, *s.numbers(2, 2, 5)], align_corners=s.one(0, 1))


@recipe("STFT", "BlackmanWindow", "HammingWindow", "HannWindow", weight=0.6)
def windowed(s, op):
    x = s.pick(2, 2)
    if op == "STFT":
        s.add(op, s.add("Unsqueeze", x, [-1]), s.one(1, 2), s.weights(s.number(1, x.shape[1])), onesided=s.one(0, 1))
    else:
        s.add("Mul", x, s.add(op, s.add("Gather", s.add("Shape", x, final=True), 1, final=True), periodic=s.one(0, 1)))


@recipe("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", weight=0.4)
def loss(s, op):
    x = s.pick(2, 4)
    labels = s.either(s.rng.integers(0, x.shape[1], [x.shape[0], *x.shape[2:]]))
    s.add(op, x, labels, reduction=s.one("none", "sum", "mean"))


@recipe("RotaryEmbedding", weight=0.3)
def rotary(s, op):
    x = s.pick(4, 4)
    if x.shape[3] % 2:
        raise Rejected  # ONNX Runtime would read past the end
    angles = s.rng.uniform(0, 6, (8, x.shape[3] // 2))
    places = s.either(s.rng.integers(0, 8, (x.shape[0], x.shape[2])))
    s.add(op, x, np.cos(angles), np.sin(angles), places, interleaved=s.one(0, 1))


@recipe("TensorScatter", weight=0.2)
def write_cache(s, op):
    x = s.pick(3, 4)
    update = s.operand([*x.shape[:-2], 1, x.shape[-1]])
    s.add(op, x, update, s.either(s.numbers(x.shape[0], 0, x.shape[-2] - 1)), mode=s.one("linear", "circular"))


@recipe("CastLike", "BitCast", "Constant", weight=0.5)
def retype(s, op):
    x = s.pick(dtype=np.uint8 if op == "BitCast" else np.float32)
    if op == "Constant":
        s.add("Mul", x, s.add(op, value_float=1.5))
    elif op == "BitCast":
        s.add(op, x, to=onnx.TensorProto.INT8)
    else:
        s.add(op, s.pick(dtype=np.int32), x)


@recipe("Scan", weight=0.3)
def scan(s, op):
    x, b = s.pick(2, 4), f"b{len(s.nodes)}"
    row = f"float[{', '.join('?' * (x.rank - 1))}]"
    body = onnx.parser.parse_graph(
        f"g ({row} {b}s, {row} {b}x) => ({row} {b}t, {row} {b}y) "
        f"{{ {b}t = {s.one('Add', 'Max')}({b}s, {b}x) {b}y = Tanh({b}t) }}"
    )
    s.add(op, s.operand(x.shape[1:]), x, body=body, num_scan_inputs=1, scan_input_directions=[s.one(0, 1)], outputs=2)


# `$x` and `$z` are alike tensors, and `$y` is the result.
_PAIR, _JOIN = "$s = SequenceConstruct($x, $z)", "$y = ConcatFromSequence<axis = 0>($r)"
_CONTAINERS = {
    "ConcatFromSequence": f"{_PAIR} $y = ConcatFromSequence<axis = -1, new_axis = 1>($s)",
    "Optional": "$o = Optional($x) $y = OptionalGetElement($o)",
    "OptionalGetElement": "$o = Optional($z) $y = OptionalGetElement($o)",
    "OptionalHasElement": "$o = Optional($x) $h = OptionalHasElement($o) $y = Where($h, $x, $z)",
    "SequenceAt": f"{_PAIR} $i = Constant<value_int = -1>() $y = SequenceAt($s, $i)",
    "SequenceConstruct": f"$r = SequenceConstruct($z, $x, $z) {_JOIN}",
    "SequenceEmpty": f"$s = SequenceEmpty() $r = SequenceInsert($s, $x) {_JOIN}",
    "SequenceErase": f"{_PAIR} $r = SequenceErase($s) {_JOIN}",
    "SequenceInsert": f"{_PAIR} $i = Constant<value_int = 0>() $r = SequenceInsert($s, $z, $i) {_JOIN}",
    "SequenceLength": f"{_PAIR} $n = SequenceLength($s) $f = Cast<to = 1>($n) $y = Mul($x, $f)",
    "SequenceMap": f"{_PAIR} $r = SequenceMap<body = g (float[] $a) => (float[] $b) {{ $b = Tanh($a) }}>($s) {_JOIN}",
    "SplitToSequence": f"$r = SplitToSequence<axis = -1>($x) {_JOIN}",
}


@recipe(*_CONTAINERS, weight=0.6)
def container(s, op):
    """A sketch holds only tensors, so sequences and optionals live in the branches of an If."""
    x = s.pick(1, 4)
    text = "g () => (float[] $y) { " + _CONTAINERS[op].replace("$x", x.name).replace("$z", s.operand(x.shape).name)
    then, otherwise = (onnx.parser.parse_graph(text.replace("$", f"b{len(s.nodes)}{end}") + " }") for end in "te")
    s.add("If", s.either(True), then_branch=then, else_branch=otherwise)


@recipe("com.microsoft.BiasGelu", "com.microsoft.SkipLayerNormalization", weight=0.3)
@recipe("com.microsoft.SkipSimplifiedLayerNormalization", "SimplifiedLayerNormalization", weight=0.3)
def fused_rows(s, op):
    x = s.pick(3, 3)
    s.add(op, x, *[s.operand(x.shape)] * ("Skip" in op), s.weights(x.shape[-1]))


@recipe("com.microsoft.FusedConv", weight=0.2)
def fused_convolution(s, op):
    x = image(s)
    attrs = window(s, x) | s.one({"activation": "Relu"}, {"activation": "LeakyRelu", "activation_params": [0.1]})
    s.add(op, x, s.weights(3, x.shape[1], *attrs["kernel_shape"]), s.weights(3), **attrs)


@recipe("com.microsoft.FusedGemm", "com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul", weight=0.4)
def fused_product(s, op):
    x, flip = s.pick(2, 2 if "Gemm" in op else 4), s.one(0, 1)
    attrs = {"activation": s.one("Relu", "Tanh")} if "Gemm" in op else {}
    s.add(op, x, s.operand([x.shape[-1], 3][:: 1 - 2 * flip]), transB=flip, alpha=s.one(1.0, 0.5), **attrs)


@recipe("com.microsoft.MultiHeadAttention", "com.microsoft.GroupQueryAttention", weight=0.3)
def fused_attention(s, op):
    batch, length = s.one(1, 2), s.number(1, 4)
    q = s.input(s.draw((batch, length, 16)))
    if "Group" in op:
        k, v = (s.operand((batch, length, 8)) for _ in range(2))
        s.add(
            op,
            q,
            k,
            v,
            None,
            None,
            np.int32([length - 1] * batch),
            np.int32(length),
            num_heads=2,
            kv_num_heads=1,
            outputs=3,
        )
    else:
        s.add(op, q, s.operand(q.shape), s.operand(q.shape), num_heads=2, unidirectional=s.one(0, 1))


@recipe("com.microsoft.EmbedLayerNormalization", weight=0.1)
def embedding(s, op):
    ids = s.input(s.rng.integers(0, 9, (s.one(1, 2), 3), np.int32))
    s.add(op, ids, None, s.weights(9, 4), s.weights(5, 4), None, s.weights(4), s.weights(4), outputs=2)
