import numpy as np
import pytest

from tests.models import build, fidelity, model, run, run_onnx

HEADS = {
    "alone": "logits = Conv(x, w, b)  y = Sigmoid(logits)",
    "joined first": """logits = Conv(x, w, b)  flat = Reshape(logits, rows)  both = Concat <axis = 2> (flat, flat)
        y = Sigmoid(both)""",
    "joined after": "logits = Conv(x, w, b)  scores = Sigmoid(logits)  y = Concat <axis = 1> (scores, scores)",
    "times an objectness": """logits = Conv(x, w, b)  others = Conv(x, w, c)  present = Sigmoid(others)
        kinds = Sigmoid(logits)  y = Mul(present, kinds)""",
}


def scorer(head):
    """Red raises the score, and green lowers it."""
    shape = "1,1,n" if head == "joined first" else "1,n,16,16"
    constants = {"w": np.float32([8, -8]).reshape(1, 2, 1, 1), "b": np.float32([-3.5]), "c": np.float32([-3])}
    constants["rows"] = np.array([1, 1, -1])
    used = {name: value for name, value in constants.items() if f" {name})" in HEADS[head] or name == "w"}
    return model(f"g (float[1,2,16,16] x) => (float[{shape}] y) {{ {HEADS[head]} }}", **used)


def pictures(saturation, count):
    rng = np.random.default_rng(0)
    greys, colours = rng.random((count, 1, 1, 16, 16)), rng.random((count, 1, 2, 16, 16))
    return [{"x": np.float32(x)} for x in (1 - saturation) * greys + saturation * colours]


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
@pytest.mark.parametrize("head", HEADS)
def test_a_score_that_calibration_kept_low_can_still_be_sure(head, target):
    source, roused = scorer(head), pictures(1, 1)
    file = build(source, calibration=pictures(0.2, 20), target=target, int8_only=True).data
    wanted, actual = run_onnx(source, roused)[0]["y"], run(file, roused)[0]["y"]
    assert wanted.max() > 0.95 and abs(actual - wanted).max() < 0.08


def test_an_even_range_is_left_alone():
    source = model("g (float[1,8,16,16] x) => (float[1,8,16,16] y) { y = Sigmoid(x) }")
    data = [{"x": np.linspace(-reach, reach, 2048, dtype=np.float32).reshape(1, 8, 16, 16)} for reach in (0.5, 1)] * 10
    freed, bare = (build(source, calibration=data, disable_pass=off) for off in ([], "free-scores"))
    assert np.array_equal(*(run(each.data, data)[1]["y"] for each in (freed, bare)))


def test_chances_of_rare_events_keep_their_fine_steps():
    body = "logits = Conv(x, w, b)  y = Sigmoid(logits)"
    source = model(f"g (float[1,8,16,16] x) => (float[1,1,16,16] y) {{ {body} }}", w=(1, 8, 1, 1), b=np.float32([-9]))
    assert fidelity(source, build(source, "onnx-qdq", int8_only=True).data) > 15
