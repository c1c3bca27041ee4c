import numpy as np
import pytest

from tests.models import build, model, run, run_onnx, samples


@pytest.mark.parametrize("limit", [3, 2**62])
@pytest.mark.parametrize(("images", "classes", "boxes", "centred"), [(1, 1, 20, 0), (1, 1, "K", 0), (2, 3, 20, 1)])
def test_the_same_boxes_are_kept(images, classes, boxes, centred, limit):
    inputs = f"float[{images},{boxes},4] boxes, float[{images},{classes},{boxes}] scores"
    call = f"NonMaxSuppression<center_point_box={centred}>(boxes, scores, limit, overlap, least)"
    proto = model(f"g ({inputs}) => (int64[?,3] y) {{ y = {call} }}", limit=[limit], overlap=[0.1], least=[0.5])
    feeds = [sample | {"boxes": abs(sample["boxes"])} for sample in samples(proto, 3, K=15)]
    feeds[1]["scores"] *= 0
    actual = run(bytes(build(proto, "tflite-fp32").data), feeds)
    assert actual[1]["y"].shape == (0, 3)
    for wanted, got in zip(run_onnx(proto, feeds), actual):
        np.testing.assert_array_equal(got["y"], wanted["y"])


@pytest.mark.parametrize("count", [0, 1, 40])
def test_the_first_of_equal_scores_wins(count):
    call = "NonMaxSuppression(boxes, scores, limit, overlap)"
    text = f"g (float[1,K,4] boxes, float[1,1,K] scores) => (int64[?,3] y) {{ y = {call} }}"
    proto, rng = model(text, limit=[20], overlap=[0.1]), np.random.default_rng(0)
    feeds = [{"boxes": rng.random((1, count, 4), np.float32), "scores": rng.integers(0, 3, (1, 1, count)).astype("f")}]
    (wanted,), (got,) = run_onnx(proto, feeds), run(bytes(build(proto, "tflite-fp32").data), feeds)
    np.testing.assert_array_equal(got["y"], wanted["y"])
