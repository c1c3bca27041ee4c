import numpy as np
import pytest

from tests.models import build, model, run, run_onnx, samples


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
def test_the_mean_error_goes(target):
    weights = np.full((2, 16, 3, 3), 0.011)  # each rounds down by a third of its step
    weights[:, 0, 1, 1] = 1
    layer = model("g (float[1,16,8,8] x) => (float[1,2,8,8] y) { y = Conv<pads=[1,1,1,1]>(x, w) }", w=weights)
    feeds = [{"x": sample["x"] + 3} for sample in samples(layer, 32)]

    def mean_error(**options):
        actual = run(build(layer, target, calibration=feeds, opt_level=1, **options).data, feeds)
        return abs(np.mean([a["y"] - e["y"] for a, e in zip(actual, run_onnx(layer, feeds))]))

    assert mean_error() < 0.02 < 1 < mean_error(disable_pass="correct-bias")
