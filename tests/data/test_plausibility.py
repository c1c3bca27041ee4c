"""Samples that fit the model, and still cannot be its data."""

import numpy as np
import pytest

from qcompiler import UsageError
from tests.data.test_dataset import X, compiled, spoiled
from tests.models import build, fidelity, model, samples


@pytest.mark.parametrize("option", ["calibration", "eval"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (X * 0, "is blank: 'x' is -?0 throughout"),
        (np.ones_like(X[:1]), "is blank"),
        (X[[0] * 8], "all 8 samples are the same"),
        (spoiled(-np.inf), "sample 10: 'x' holds -infinity"),
    ],
)
def test_useless_data_is_refused(option, data, cause):
    with pytest.raises(UsageError, match=cause):
        compiled(data) if option == "calibration" else compiled(X, eval=data)


def test_one_sample_and_one_blank_among_others_are_fine():
    assert compiled(X[:1]).data and compiled(np.concatenate([X, X[:1] * 0])).data


def test_a_side_input_may_be_constant_but_the_photo_may_not():
    text = "g (float[1,3,6,8] x, float[1,1] t) => (float[1,4,6,8] y) { c = Conv(x, w)  y = Add(c, t) }"
    proto, steps = model(text, w=(4, 3, 1, 1)), np.arange(12, dtype=np.float32)[:, None]
    assert build(proto, calibration={"x": X, "t": steps * 0}).data
    with pytest.raises(UsageError, match="is blank: 'x'"):
        build(proto, calibration={"x": X * 0, "t": steps})


def test_a_mask_may_hold_minus_infinity():
    text = """g (float[1,4,4] x, float[4,4] mask) => (float[1,4,4] y) {
        s = MatMul(x, w)  m = Unsqueeze(mask, axes)  t = Add(s, m)  p = Softmax(t)  y = MatMul(p, x)
    }"""
    proto, causal = model(text, w=(4, 4), axes=[0]), np.float32(np.where(np.tri(4), 0, -np.inf))
    feeds = [sample | {"mask": causal} for sample in samples(proto, 32)]
    assert fidelity(proto, build(proto, calibration=feeds).data, feeds) > 20


@pytest.mark.parametrize(("gain", "std"), [(255, 255), (1, 1)])
def test_arrays_must_be_what_the_flags_make_of_pixels(gain, std):
    with pytest.raises(UsageError, match="not applied to arrays"):
        compiled(np.abs(X).clip(0, 1) * gain, pixel_input=True, mean=0, std=std)
