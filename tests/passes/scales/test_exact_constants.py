import numpy as np
import pytest

from tests.models import build, fidelity, model, tflite_operators
from tests.passes.harness import run_until


@pytest.mark.parametrize("activations", ["asymmetric", "symmetric"])
@pytest.mark.parametrize("values", [np.arange(4, 320, 8), np.arange(40) - 0.5, np.repeat([10, 13, 16, 30, 33], 8)])
def test_anchors_keep_their_values(values, activations):
    source = model("g (float[8,40] x) => (float[8,40] y) { y = Mul(x, c) }", c=np.float32(values))
    graph, _ = run_until("keep-constants-exact", source, activations=activations)
    (constant,) = (tensor for tensor in graph.values() if tensor.value is not None)
    np.testing.assert_allclose(constant.quant.dequantize(constant.quant.quantize(values)), values, rtol=1e-5)


def test_other_constants_keep_the_finest_scale():
    source = model("g (float[8,40] x) => (float[8,40] y) { y = Add(x, c) }", c=(40,))
    assert build(source).data == build(source, disable_pass="keep-constants-exact").data


def test_weights_that_count_bins_are_exact():
    source = model(
        "g (float[1,16,4,9] x) => (float[1,1,4,9] y) { y = Conv(x, w) }", w=np.arange(16.0).reshape(1, 16, 1, 1)
    )
    data = build(source).data
    (layer,) = (operator for operator in tflite_operators(data) if operator["code"] == "CONV_2D")
    assert layer["inputs"][1]["scale"] == [1 / 8] and fidelity(source, data) > 34
