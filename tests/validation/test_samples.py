"""Which samples score a file, what they are called, and how many a gate needs."""

import numpy as np
import pytest

import qcompiler
from tests.command import classifier
from tests.models import build, model, samples

MODEL = classifier()
DATA = samples(MODEL, 32)


def basis(target="tflite-int8", **options):
    return build(MODEL, target, **{"calibration": DATA, "no_verify": False} | options).report["basis"]


def test_samples_that_calibration_holds_too_are_not_unseen():
    fresh = samples(MODEL, 4, seed=9)
    assert basis(eval=fresh).endswith("4 unseen samples")
    assert basis(eval=[dict(sample) for sample in DATA[:4]]).endswith("4 already seen samples")
    assert basis(eval=fresh + DATA[:2]).endswith("6 samples, 2 of them already seen")
    assert "unseen" not in basis(calibration=DATA[:8] * 4)


def test_a_dynamic_file_is_not_tuned_on_the_samples_that_score_it():
    assert basis("tflite-dynamic", min_sqnr=20).endswith("16 unseen samples")
    assert "unseen" not in basis("tflite-dynamic", min_sqnr=20, calibration=DATA[:6])


def test_samples_that_a_metric_ran_are_not_unseen():
    scored = samples(MODEL, 4, seed=9)
    assert "already seen" in basis(eval=scored, metric=lambda predict: len(predict(scored)), max_drop=1)


@pytest.mark.parametrize("data", [{"calibration": DATA[:1]}, {"calibration": DATA[:7]}, {"eval": DATA[:2] * 2}])
@pytest.mark.parametrize("gate", [{"fail_under": 0}, {"min_sqnr": 0}, {"strict": True}])
def test_under_four_scored_samples_pass_no_gate(data, gate):
    with pytest.raises(qcompiler.CompileError, match="fewer than 4"):
        basis(**data, **gate)


def test_eight_samples_are_enough_for_a_gate_and_none_for_one_that_cannot_fail():
    assert basis(calibration=DATA[:8], fail_under=10).endswith("4 unseen samples")
    assert "synthetic" in basis(calibration=None, fail_under=-1000)


def test_a_file_with_no_score_is_not_strictly_good():
    with pytest.raises(qcompiler.CompileError, match="no score"):
        basis(calibration=None, strict=True)


def test_thousands_of_samples_can_be_scored():
    proto, many = (
        model("g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }"),
        np.random.default_rng(0).random((3600, 4)),
    )
    assert qcompiler.compile(proto, target="onnx", eval=many).report["basis"].endswith("3600 samples")
