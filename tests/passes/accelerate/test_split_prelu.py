import numpy as np
import pytest

from tests.models import build, codes, fidelity, fused_ops, model
from tests.passes.comparing import with_and_without

SLOPES = np.float32([0.25, -0.6, 0, 1, 1.7, 0.01, 0.1, -0.05]).reshape(8, 1, 1)


def rectified(slope):
    body = "c = Conv(x, w)  p = PRelu(c, slope)  y = Conv(p, w)"
    return model(f"g (float[N,8,9,9] x) => (float[N,8,9,9] y) {{ {body} }}", w=(8, 8, 1, 1), slope=slope)


@pytest.mark.parametrize("kernels", ["xnnpack", "reference"])
@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8"])
def test_its_sides_give_what_the_whole_does(target, kernels):
    data, decibels = with_and_without("split-prelu", rectified(SLOPES), target, kernels)
    assert "PRELU" not in codes(data) and decibels > 38


@pytest.mark.parametrize(("slope", "kernel"), [(SLOPES, "QLinearMul"), (np.float32([0.2]), "QLinearLeakyRelu")])
def test_onnx_runtime_stays_in_integers(slope, kernel):
    data = build(source := rectified(slope), "onnx-qdq").data
    ops = fused_ops(data)
    assert kernel in ops and ops.count("DequantizeLinear") == 1 and fidelity(source, data) > 27
