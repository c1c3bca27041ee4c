"""Files for OpenCV, for Arm, and for older releases of ONNX Runtime."""

import numpy as np
import onnx
import pytest

from qcompiler.backends.qdq.targets import ARM
from tests.models import build, fused_ops, model, run_onnx, samples, worst_sqnr

PERCEPTRON = model(
    "g (float[1,64] x) => (float[1,10] y) { a = Gemm<transB=1>(x, w, b)  r = Relu(a)  y = Gemm<transB=1>(r, v, c) }",
    w=(48, 64),
    b=(48,),
    v=(10, 48),
    c=(10,),
)
UPSAMPLING = model(
    'g (float[1,4,6,6] x) => (float[1,4,12,12] y) { a = Conv(x, w)  y = Resize<mode="nearest">(a, "", scales) }',
    w=(4, 4, 1, 1),
    scales=[1.0, 1.0, 2.0, 2.0],
)


def test_defaults_that_opencv_lacks_are_spelled_out():
    nodes = onnx.load_from_string(build(UPSAMPLING, "onnx").data).graph.node
    assert {"kernel_shape", "mode"} <= {attribute.name for node in nodes for attribute in node.attribute}


@pytest.mark.parametrize("source", [PERCEPTRON, UPSAMPLING], ids=["perceptron", "upsampling"])
def test_opencv_runs_the_file(source):
    cv2 = pytest.importorskip("cv2")
    net = cv2.dnn.readNetFromONNX(np.frombuffer(build(source, "onnx-qdq").data, np.uint8))
    feeds = samples(source, 1, seed=2)
    net.setInput(feeds[0]["x"], "x")
    assert worst_sqnr(run_onnx(source, feeds), [{"y": net.forward("y")}]) > 25


def test_arm_gets_full_signed_weights_that_still_run_in_integers():
    result = build(PERCEPTRON, ARM, no_verify=False)
    arrays = map(onnx.numpy_helper.to_array, onnx.load_from_string(result.data).graph.initializer)
    assert [(each.dtype, np.abs(each).max()) for each in arrays if each.ndim == 2] == [(np.int8, 127)] * 2
    assert fused_ops(result.data).count("QGemm") == 2
    assert result.report["outputs"][0]["sqnr_db"] > 30


def test_a_ceiled_pool_does_not_raise_the_opset():
    text = "y = AveragePool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)"
    source = model(f"g (float[1,2,5,5] x) => (float[] y) {{ {text} }}", opset=22)
    data, feeds = build(source, "onnx").data, samples(source, 2)
    assert onnx.load_from_string(data).opset_import[0].version == 17
    assert worst_sqnr(run_onnx(source, feeds), run_onnx(data, feeds)) > 100
