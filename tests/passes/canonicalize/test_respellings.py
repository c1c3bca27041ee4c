"""Ops that a runtime has a poor kernel for, or none in integers."""

import math

import numpy as np
import pytest

from tests.models import build, codes, fidelity, fused_ops, model, samples, tflite_operators


@pytest.mark.parametrize(("target", "least_db"), [("tflite-int8", 30), ("tflite-fp32", 100), ("tflite-dynamic", 35)])
@pytest.mark.parametrize(
    ("shape", "kernel", "window", "tiles"),
    [
        ("N,16,24,24", (7, 7), "pads=[3,3,3,3]", 3),
        ("1,16,64,64", (7, 7), "pads=[2,0,3,1], strides=[2,1], dilations=[1,2]", 3),
        ("1,16,600", (31,), "pads=[30,0]", 2),
        ("1,16,24,24", (5, 5), "pads=[2,2,2,2]", 1),
    ],
)
def test_no_depthwise_kernel_is_larger_than_xnnpacks(shape, kernel, window, tiles, target, least_db):
    result = ",".join("?" * (len(kernel) + 2))
    text = f"g (float[{shape}] x) => (float[{result}] y) {{ y = Conv<group=16, {window}>(x, w, b) }}"
    source = model(text, w=(16, 1, *kernel), b=(16,))
    data = build(source, target, opt_level=1).data
    taps = [math.prod(op["inputs"][1]["shape"][:3]) for op in tflite_operators(data) if "DEPTHWISE" in op["code"]]
    assert len(taps) == tiles and max(taps) <= 25 and fidelity(source, data) > least_db


@pytest.mark.parametrize(("keepdims", "result"), [(1, "N,8,1,1"), (0, "N,8")])
def test_the_mean_of_an_image_stays_in_integers_on_onnx_runtime(keepdims, result):
    body = f"c = Conv(x, w)  r = Relu(c)  y = ReduceMean<keepdims={keepdims}>(r, axes)"
    source = model(f"g (float[N,8,9,9] x) => (float[{result}] y) {{ {body} }}", w=(8, 8, 1, 1), axes=[-1, 2])
    data = build(source, "onnx-qdq", opt_level=1).data
    assert "QLinearGlobalAveragePool" in fused_ops(data) and fidelity(source, data) > 35


def dense_block(norm):
    """One channel is a hundred times as loud as the others, until the norm evens them."""
    loudness = np.float32([100, *[1] * 7])
    constants = {"w": np.random.default_rng(0).normal(size=(8, 8, 1, 1)) * loudness.reshape(8, 1, 1, 1)}
    if "Batch" in norm:
        constants |= {"ones": np.ones(8), "zeros": np.zeros(8), "variance": loudness**2}
    else:
        constants |= {"gain": 1 / loudness.reshape(8, 1, 1), "shift": np.full((8, 1, 1), 0.1)}
    body = f"c = Conv(x, w)  p = MaxPool<kernel_shape=[2,2]>(c)  {norm}  r = Relu(n)  y = Conv(r, v)"
    return model(f"g (float[1,8,32,32] x) => (float[1,8,31,31] y) {{ {body} }}", v=(8, 8, 1, 1), **constants)


BATCH_NORM = "n = BatchNormalization(p, ones, zeros, zeros, variance)"


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq", "tflite-micro", "tflite-npu"])
@pytest.mark.parametrize("norm", [BATCH_NORM, "m = Mul(p, gain)  n = Add(m, shift)"], ids=["whole", "in parts"])
def test_a_lone_batch_norm_is_one_integer_layer(norm, target):
    source = dense_block(norm)
    data = build(source, target, int8_only=True).data
    assert fidelity(source, data) > 30 and not {"QLinearMul", "MUL"} & set(
        (fused_ops if "onnx" in target else codes)(data)
    )


def test_mixed_precision_sees_through_a_batch_norm():
    source = dense_block(BATCH_NORM)
    assert fidelity(source, build(source, "onnx-qdq", disable_pass="norms-as-layers").data) > 15


def test_a_batch_norm_of_flattened_tokens_is_folded():
    body = "t = MatMul(x, w)  f = Reshape(t, rows)  y = BatchNormalization(f, scale, bias, bias, variance)"
    constants = {"w": (4, 6), "rows": [-1, 6], "scale": (6,), "bias": (6,), "variance": np.linspace(1, 2, 6)}
    source = model(f"g (float[N,5,4] x) => (float[?,6] y) {{ {body} }}", **constants)
    data = build(source, "tflite-fp32").data
    assert not {"MUL", "ADD"} & set(codes(data)) and fidelity(source, data, samples(source, 2, N=3)) > 100


@pytest.mark.parametrize(
    ("width", "options", "kernel"),
    [(128, {}, "Softmax"), (8, {}, "QLinearSoftmax"), (128, {"integer_only": True}, "QLinearSoftmax")],
)
def test_a_large_softmax_gets_onnx_runtimes_float_kernel(width, options, kernel):
    body = "c = Conv(x, w)  s = Softmax(c)  y = Conv(s, w)"
    source = model(f"g (float[1,8,32,{width}] x) => (float[1,8,32,{width}] y) {{ {body} }}", w=(8, 8, 1, 1))
    data = build(source, "onnx-qdq", opt_level=1, **options).data
    assert kernel in fused_ops(data) and fidelity(source, data) > 15


def test_a_gelu_between_integer_layers_is_fused_by_onnx_runtime():
    body = "c = Conv(x, w)  g = Gelu(c)  y = Conv(g, w)"
    source = model(f"g (float[1,8,9,9] x) => (float[1,8,9,9] y) {{ {body} }}", w=(8, 8, 1, 1))
    data = build(source, "onnx-qdq", opt_level=1).data
    assert "Gelu" in (ops := fused_ops(data)) and ops.count("QLinearConv") == 2 and fidelity(source, data) > 28


@pytest.mark.parametrize(("outputs", "kept"), [(3, False), (8, True)])
def test_a_transposed_convolution_to_an_image_is_a_plain_one_for_xnnpack(outputs, kept):
    body = "y = ConvTranspose<strides=[2,2], pads=[4,4,4,4], output_padding=[1,1]>(x, w, b)"
    source = model(f"g (float[1,8,24,24] x) => (float[1,?,48,48] y) {{ {body} }}", w=(8, outputs, 9, 9), b=(outputs,))
    data = build(source, opt_level=1).data
    assert ("TRANSPOSE_CONV" in codes(data)) == kept and fidelity(source, data) > 30


@pytest.mark.parametrize("height", [1, 3, 9])
@pytest.mark.parametrize(("size", "pads"), [(13, "6,6,6,6"), (7, "6,3,0,3")])
def test_tiles_hold_at_any_dynamic_size(size, pads, height):
    text = f"g (float[1,256,H,32] x) => (float[1,256,H,32] y) {{ y = Conv<group=256, pads=[{pads}]>(x, w) }}"
    source = model(text, w=(256, 1, size, size))
    data = build(source, "tflite-fp32").data
    assert codes(data).count("DEPTHWISE_CONV_2D") > 1 and fidelity(source, data, samples(source, 1, H=height)) > 100


def test_a_kernel_that_would_be_rounded_in_many_tiles_stays_whole():
    source = model("g (float[1,8,48,48] x) => (float[1,8,36,36] y) { y = Conv<group=8>(x, w) }", w=(8, 1, 13, 13))
    assert codes(build(source, opt_level=1).data).count("DEPTHWISE_CONV_2D") == 1
