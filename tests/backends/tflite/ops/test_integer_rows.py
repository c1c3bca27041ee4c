"""Under --integer-only, ops whose kernels are missing or unsound still get integer forms."""

import pytest

from tests.support import KERNELS, build, fidelity, model, run, samples, tflite_operators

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
