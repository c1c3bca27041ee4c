import numpy as np
import pytest
from onnxruntime import quantization

import qcompiler
from tests.models import codes, fidelity, model, run, samples, tflite_operators
from tests.operators import Const, case, ints

NETWORK = model(
    """network (float[1, 3, 8, 8] x) => (float[1, 4] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, first, bias)
        gate = Sigmoid(a)
        b = Mul(a, gate)
        c = Conv(b, second)
        d = LeakyRelu(c)
        e = Add(b, d)
        f = Concat <axis = 1> (e, d)
        g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
        h = AveragePool <kernel_shape = [2, 2]> (g)
        i = GlobalAveragePool(h)
        j = Flatten(i)
        k = MatMul(j, third)
        l = Gemm <transB = 1> (k, fourth, offset)
        y = Softmax(l)
    }""",
    opset=17,
    first=(6, 3, 3, 3),
    bias=(6,),
    second=(6, 6, 1, 1),
    third=(12, 8),
    fourth=(4, 8),
    offset=(4,),
)


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter(samples(NETWORK))

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture(scope="module", params=list(quantization.QuantFormat), ids=str)
def quantized(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "model.onnx"
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(model_copy(), path, Reader(), request.param, **options)
    return quantization.quant_utils.load_model_with_shape_infer(path)


def model_copy():
    return type(NETWORK).FromString(NETWORK.SerializeToString())


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq", "tflite-fp32"])
def test_a_quantized_source_needs_no_calibration(quantized, target):
    result = qcompiler.compile(quantized, target=target, no_verify=True)
    assert not result.report["warnings"]
    assert fidelity(quantized, result.data) > 30


def test_scales_are_carried_over_exactly(quantized):
    operators = tflite_operators(qcompiler.compile(quantized, no_verify=True).data)
    given = {tensor.name: tensor.float_data[:] for tensor in quantized.graph.initializer}
    convolutions = [operator for operator in operators if operator["code"] == "CONV_2D"]
    assert [operator["outputs"][0]["scale"] for operator in convolutions] == [given["a_scale"], given["c_scale"]]


def test_dynamic_quantization_becomes_integer_weights(tmp_path):
    quantization.quantize_dynamic(model_copy(), tmp_path / "model.onnx", weight_type=quantization.QuantType.QUInt8)
    data = qcompiler.compile(tmp_path / "model.onnx", no_verify=True).data
    assert "ROUND" not in codes(data)
    assert fidelity(NETWORK, data) > 30


def test_codes_at_both_ends_need_no_float_op():
    grid, weights = (0.05, np.uint8(120)), Const(ints(6, 3, low=-60, high=60, dtype=np.int8))
    node = case("QLinearMatMul", ints(2, 6, low=0, high=255, dtype=np.uint8), *grid, weights, 0.01, np.int8(0), *grid)
    node = node.values[0]
    result = qcompiler.compile(node.model(), integer_only=True, calibration=[node.feeds])
    assert result.report["outputs"][0]["sqnr_db"] > 35
    assert np.abs(run(result.data, [node.feeds])[0]["y0"].astype(int) - node.expected()["y0"]).max() <= 1
