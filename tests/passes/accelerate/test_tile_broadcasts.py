import pytest

from tests.models import fused_ops, model, tflite_operators
from tests.passes.comparing import with_and_without

SCALED = model(
    "g (float[N,8,32,40] x) => (float[N,8,32,40] y) { c = Conv(x, w)  s = Sigmoid(c)  m = Mul(s, k)  y = Add(m, c) }",
    w=(8, 8, 1, 1),
    k=(8, 1, 1),
)
GATED = model(
    """g (float[N,8,32,40] x) => (float[N,8,32,40] y) {
        c = Conv(x, w)  m = Mul(c, k)  s = Sigmoid(m)  p = Mul(c, s)  y = Conv(p, w)
    }""",
    w=(8, 8, 1, 1),
    k=(8, 1, 1),
)


def constant_shapes(data):
    return [op["inputs"][1]["shape"] for op in tflite_operators(data) if op["code"] == "MUL"]


@pytest.mark.parametrize("kernels", ["xnnpack", "reference"])
def test_a_row_of_constants_changes_no_output(kernels):
    data, decibels = with_and_without("tile-broadcasts", GATED, kernels=kernels)
    assert [1, 1, 40, 8] in constant_shapes(data) and decibels == 150


def test_onnx_runtime_still_fuses_it():
    data, decibels = with_and_without("tile-broadcasts", GATED, "onnx-qdq")
    assert fused_ops(data).count("QLinearMul") == 2 and decibels > 50


def test_a_constant_away_from_convolutions_stays_small():
    assert [1, 1, 40, 8] not in constant_shapes(with_and_without("tile-broadcasts", SCALED)[0])
