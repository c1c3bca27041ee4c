"""Under --integer-only, ops whose kernels are missing or unsound still get integer forms."""

import numpy as np
import pytest

from tests.models import KERNELS, build, fidelity, model, run, samples, tflite_operators

BODIES = {
    "Neg": "y = Neg(x)",
    "Abs": "y = Abs(x)",
    "Sin": "y = Sin(x)",
    "Sqrt": "y = Sqrt(positive)",
    "Log": "y = Log(positive)",
    "Pow": "y = Pow(positive, power)",
    "Reciprocal": "y = Reciprocal(positive)",
    "Div": "y = Div(x, positive)",
    "Erf": "y = Erf(x)",
    "Gelu": "y = Gelu(x)",
    "Elu": "y = Elu(x)",
    "Mish": "y = Mish(x)",
    "HardSwish": "y = HardSwish(x)",
    "PRelu": "y = PRelu(x, gain)",
    "Softmax": "y = Softmax(x)",
    "LayerNormalization": "y = LayerNormalization(x, gain)",
    "Where": "test = Less(x, power) y = Where(test, x, power)",
    "Cast": "whole = Cast <to = 1> (ids) y = Mul(x, whole)",
    "Gather": "y = Gather <axis = 1> (x, ids)",
    "Tile": "y = Tile(x, twice)",
    "TopK": "y, places = TopK(x, k)",
}


def graph(name):
    return model(
        f"g (float[4, 16] x, int64[16] ids) => (float[] y) {{ a = Abs(x) positive = Add(a, one) {BODIES[name]} }}",
        one=1.0,
        power=1.7,
        gain=(16,),
        twice=[1, 2],
        k=[3],
    )


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-int16x8"])
@pytest.mark.parametrize("name", BODIES)
def test_no_float_op_is_left(name, target):
    proto = graph(name)
    feeds = samples(proto, 4)
    data = build(proto, target, calibration=feeds, integer_only=True, opt_level=1).data
    inner = [operator for operator in tflite_operators(data) if "QUANTIZE" not in operator["code"]]
    assert "float32" not in {tensor["type"] for operator in inner for tensor in operator["inputs"]}
    assert min(fidelity(proto, data, feeds, kernels) for kernels in KERNELS) > 25


def test_a_divisor_that_rounds_to_zero_does_not_stop_the_kernel():
    proto = model("g (float[64] x, float[64] d) => (float[64] y) { y = Div(x, d) }")
    feeds = samples(proto, 1)
    data = build(proto, calibration=feeds, integer_only=True, opt_level=1).data
    result = run(data, [{"x": abs(feeds[0]["x"]) + 1, "d": feeds[0]["d"] * 0}])[0]["y"]
    assert (result > 0).all()


@pytest.mark.parametrize("target, steps", [("tflite-int8", 255), ("tflite-uint8", 255), ("tflite-int16x8", 30000)])
@pytest.mark.parametrize("body", ["y = Div(x, d)", "q = Div(x, d)  y = Relu(q)"])
def test_quotients_far_below_a_step_come_out_as_zero(target, steps, body):
    proto = model(f"g (float[64] x, float[64] d) => (float[64] y) {{ {body} }}")
    x, d = np.linspace(-1, 1, 64, dtype=np.float32), np.geomspace(1, 1e-5, 64, dtype=np.float32)
    data = build(proto, target, calibration=[{"x": x, "d": d}], integer_only=True, opt_level=1).data
    for kernels in KERNELS:
        assert abs(run(data, [{"x": x, "d": np.ones_like(d)}], kernels)[0]["y"]).max() < 1e5 / steps


@pytest.mark.parametrize("op, low", [("Sigmoid", 0), ("Tanh", -1)])
@pytest.mark.parametrize("reach", [1e5, 1e6, 1e8])
def test_int16_activations_are_flat_on_huge_inputs(op, low, reach):
    proto = model(f"g (float[64] x) => (float[64] y) {{ y = {op}(x) }}")
    feeds = [{"x": np.linspace(-reach, reach, 64, dtype=np.float32)}]
    result = run(build(proto, "tflite-int16x8", calibration=feeds, opt_level=1).data, feeds)[0]["y"]
    np.testing.assert_allclose(result, np.where(feeds[0]["x"] > 0, 1, low), atol=1e-3)
