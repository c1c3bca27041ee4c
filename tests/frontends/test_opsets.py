import numpy as np
import onnx
import pytest

from tests.operators import case, reals
from tests.support import build, model, run, run_onnx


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
