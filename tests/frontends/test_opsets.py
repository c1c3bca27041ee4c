import numpy as np
import onnx
import pytest

from tests.models import build, fidelity, model, older_than, run, run_onnx, samples
from tests.operators import case, reals


@pytest.mark.parametrize("resize", [case("Resize", reals(1, 2, 5, 4), [1.0, 1.0, 0.6, 1.5], mode="nearest", opset=10)])
def test_an_old_resize_rounds_each_axis_its_own_way(resize):
    resize.check()


@pytest.mark.parametrize("target", ["onnx", "tflite-fp32"])
def test_an_old_resize_with_computed_scales_rounds_up_where_it_shrinks(target):
    proto = model('g (float[1, 2, 5, 4] x, float[4] s) => (float[] y) { y = Resize <mode = "nearest"> (x, s) }', 10)
    feeds = [{"x": reals(1, 2, 5, 4), "s": np.float32([1, 1, 0.6, 1.5])}]
    data = build(proto, target, calibration=None).data
    np.testing.assert_array_equal(run(data, feeds)[0]["y"], run_onnx(proto, feeds)[0]["y"])


def test_an_old_resize_whose_scales_fold_stays_one_operator():
    text = 'g (float[1, 2, 5, 4] x) => (float[] y) { s = Add(a, a)  y = Resize <mode = "nearest"> (x, s) }'
    data = build(model(text, 10, a=[0.5, 0.5, 1.0, 1.0]), "onnx").data
    assert [node.op_type for node in onnx.load_from_string(data).graph.node] == ["Resize"]


@pytest.mark.parametrize("target", ["tflite-fp32", "tflite-int8", "onnx-qdq"])
@pytest.mark.parametrize("sizes", [(21, 14), (4, 7), (9, 5)])
def test_computed_scales_keep_their_last_bit(target, sizes):
    text = """g (float[1,2,14,12] x, float[2] size) => (float[1,2,H,W] y) {
        ratio = Div(size, own)  scales = Concat <axis = 0> (ones, ratio)  y = Resize(x, scales) }"""
    proto = model(text, 10, own=[14.0, 12.0], ones=[1.0, 1.0])
    feeds = [sample | {"size": np.float32(sizes)} for sample in samples(proto)]
    assert fidelity(proto, build(proto, target, calibration=feeds).data, feeds) > 25


@pytest.mark.parametrize("resize", [case("Resize", reals(1, 2, 10, 25), [1.0, 1.0, 0.7, 0.64], opset=10)])
def test_a_scaled_size_is_a_product_of_floats(resize):
    resize.check()


@pytest.mark.parametrize("resize", [case("Resize", reals(1, 1, 28, 3), None, [1.0, 1.0, 19 / 28, 1.0])])
def test_a_position_that_is_nearly_halfway_is_a_tie(resize):
    resize.check(dynamic=True)


@pytest.mark.parametrize("target", ["onnx", "tflite-fp32"])
@pytest.mark.parametrize("length", ["64", "T"])
def test_a_signal_may_lack_its_last_axis(target, length):
    if (target, length) == ("tflite-fp32", "64") and older_than("ai-edge-litert", "2.4"):
        pytest.skip("its XNNPACK cannot prepare this graph")
    text = f"g (float[2,{length}] x) => (float[2,F,9,2] y) {{ y = STFT(x, step, window, points) }}"
    proto = model(text, 17, step=np.int64(8), window=np.hanning(16), points=np.int64(16))
    feeds = samples(proto, 2, T=40)
    assert fidelity(proto, build(proto, target, calibration=feeds).data, feeds) > 80
