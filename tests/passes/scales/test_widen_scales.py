import numpy as np
import pytest

from tests.models import KERNELS, build, fidelity, model, run, samples, tflite_operators


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-int16x8"])
def test_operands_that_cancel_do_not_abort_the_kernel(target):
    cancelling = model("g (float[64] x) => (float[64] y) { n = Mul(x, k)  y = Add(x, n) }", k=-0.9999999)
    data = build(cancelling, target, opt_level=0).data
    for kernels in KERNELS:
        assert np.abs(run(data, samples(cancelling, 1), kernels)[0]["y"]).max() < 0.1


def test_a_tiny_operand_is_widened_until_the_add_is_delegated():
    uneven = model("g (float[64] a, float[64] b) => (float[64] y) { t = Mul(b, k)  y = Add(a, t) }", k=1e-5)
    data = build(uneven, opt_level=0).data
    [add] = [op for op in tflite_operators(data) if op["code"] == "ADD"]
    assert min(tensor["scale"][0] for tensor in add["inputs"]) / add["outputs"][0]["scale"][0] >= 2**-10
    assert fidelity(uneven, data) > 35


def test_a_nearly_dead_layer_loads_on_xnnpack():
    dead = model(
        "g (float[1,4,4,4] x) => (float[1,2,4,4] y) { t = Conv(x, w, b)  y = Clip(t, zero, tiny) }",
        w=(2, 4, 1, 1),
        b=(2,),
        zero=0.0,
        tiny=1e-7,
    )
    assert np.abs(run(build(dead, opt_level=1).data, samples(dead, 1))[0]["y"]).max() < 1e-3


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
def test_a_large_bias_on_tiny_weights_fits_int32(target):
    weights = np.ones((2, 4, 1, 1)) * np.array([1, 1e-9]).reshape(2, 1, 1, 1)
    layer = model("g (float[1,4,4,4] x) => (float[1,2,4,4] y) { y = Conv(x, w, b) }", w=weights, b=[0.0, 3.0])
    assert fidelity(layer, build(layer, target).data) > 33
