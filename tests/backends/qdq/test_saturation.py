"""Signed weights that x86 without VNNI cannot saturate on."""

import numpy as np
import onnx
import pytest

from qcompiler.backends.qdq.saturation import can_saturate
from tests.models import build, fused_ops, model, run_onnx, samples, worst_sqnr


def weight_codes(data):
    return max((onnx.numpy_helper.to_array(t) for t in onnx.load_from_string(data).graph.initializer), key=np.size)


def convolution(weights):
    outputs, inputs = weights.shape[:2]
    return model(f"g (float[1,{inputs},8,8] x) => (float[1,{outputs},6,6] y) {{ y = Conv(x, w) }}", w=weights)


def bright(source):
    """Codes near 255 throughout, which is when sums saturate."""
    return [{"x": 1 - 0.1 * abs(sample["x"])} for sample in samples(source, 16)]


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("weights", ["per-channel", "per-tensor"])
def test_weights_are_signed_and_use_more_than_seven_bits(level, weights):
    source = convolution(np.random.default_rng(0).laplace(0.2, 1, (16, 32, 3, 3)))
    data = build(source, "onnx-qdq", calibration=(feeds := bright(source)), opt_level=level, weights=weights).data
    codes = weight_codes(data).astype(int)
    assert weight_codes(data).dtype == np.int8 and "QLinearConv" in fused_ops(data)
    assert abs(codes[:, ::2] + codes[:, 1::2]).max() <= 128 and abs(codes).max() > 90
    assert worst_sqnr(run_onnx(data, feeds, fuse=False), run_onnx(data, feeds)) > 55


@pytest.mark.parametrize("inputs", [1, 5])
def test_weights_that_pair_across_taps_cannot_saturate_either(inputs):
    weights = np.random.default_rng(0).uniform(0, 0.1, (8, inputs, 3, 3))
    weights[:, [0, -1]] = 1
    source = convolution(weights)
    data = build(source, "onnx-qdq", calibration=(feeds := bright(source)), disable_pass=["align-channels"]).data
    assert weight_codes(data).dtype == np.int8 and not can_saturate(weight_codes(data))
    assert worst_sqnr(run_onnx(data, feeds, fuse=False), run_onnx(data, feeds)) > 55


def test_a_quantized_sources_full_codes_are_kept_unsigned():
    source = convolution(np.random.default_rng(0).uniform(0.5, 1, (8, 16, 3, 3)))
    full = build(source, "onnx-qdq-arm", calibration=(feeds := bright(source)), opt_level=1).data
    data = build(onnx.load_from_string(full), "onnx-qdq", calibration=feeds).data
    assert np.array_equal(weight_codes(data).astype(int) - 128, weight_codes(full))
    assert worst_sqnr(run_onnx(full, feeds, fuse=False), run_onnx(data, feeds)) > 55


@pytest.mark.parametrize(
    ("row", "unsafe"),
    [([64, 64], False), ([127, -127], False), ([1, 127, 127, 1], False), ([64, 65], True), ([-2, -127], True)],
)
def test_only_neighbours_of_one_sign_can_saturate(row, unsafe):
    assert can_saturate(np.array([row], np.int8)) == unsafe
