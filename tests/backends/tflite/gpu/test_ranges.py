"""Values that float16 does not hold."""

import numpy as np
import pytest

import qcompiler
from qcompiler.backends.tflite.gpu.driver import ACCELERATOR
from tests.models import build, codes, model, samples


def chain(body, **constants):
    return model(f"g (float[4,16] x) => (float[4,16] y) {{ {body} }}", opset=23, w=(16, 16), **constants)


ROWS = np.float32([[5000], [0.05], [1], [300]])
OUT_OF_RANGE = {
    "layers": chain("a = Mul(x, big) b = MatMul(a, w) c = Relu(b) d = Add(c, a) y = Div(d, big)", big=1e7),
    "tiny": chain("a = Mul(x, tiny) b = Mul(a, a) c = Sqrt(b) y = Div(c, tiny)", tiny=1e-6),
    "squares": chain("a = Mul(x, big) n = ReduceL2(a, last) y = Div(a, n)", big=3000.0, last=[1]),
    "logarithm": chain("a = Mul(x, big) b = Mul(a, a) c = Add(b, big) y = Log(c)", big=1000.0),
    "exponentials": chain("a = Add(x, big) e = Exp(a) s = ReduceSum(e, last) y = Div(e, s)", big=12.0, last=[1]),
    "quiet rows": chain(
        "a = Mul(x, rows) n = ReduceL2(a, last) y = Div(a, n)", rows=np.float32([[1], [1e-3], [0.1], [1e-3]]), last=[1]
    ),
    "saturation": chain("a = Mul(x, big) b = Mul(a, a) c = Mul(b, x) y = Tanh(c)", big=1000.0),
    "no mask": chain("a = Mul(x, tiny) r = Relu(a) b = Mul(r, big) y = Softmax(b)", tiny=1e-6, big=1e6),
    "rows": chain("a = Mul(x, rows) y = RMSNormalization(a, gains)", rows=ROWS, gains=(16,)),
    "mask": chain(
        "k = Greater(x, low) f = Cast<to=1>(k) m = Sub(one, f) b = Mul(m, lowest) s = Add(x, b) y = Softmax(s)",
        low=-0.5,
        one=1.0,
        lowest=np.finfo(np.float32).min,
    ),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_tensors_are_brought_into_range(on_gpu, name):
    assert on_gpu(OUT_OF_RANGE[name], opt_level=0)[1] > 45


def test_what_is_small_on_guessed_inputs_may_be_large_on_real_ones(on_gpu):
    proto = chain("a = Mul(x, small) b = Mul(a, a) c = Mul(b, b) y = Sqrt(c)", small=0.004)
    feeds = [{"x": 250 * sample["x"]} for sample in samples(proto, 2)]
    assert on_gpu(proto, feeds, calibration=None, opt_level=0)[1] > 45


def test_the_simulation_overflows_where_a_gpu_would(on_gpu):
    options = {"runner": ACCELERATOR.fallback, "opt_level": 0}
    assert 45 < on_gpu(OUT_OF_RANGE["squares"], **options)[1] < 80
    assert on_gpu(OUT_OF_RANGE["squares"], **options, disable_pass="fit-half")[1] < 6


def test_a_norm_is_steadied_unless_data_shows_that_it_need_not_be():
    norm = chain("y = LayerNormalization(x, gains)", gains=(16,))
    assert "REDUCE_MAX" not in codes(build(norm, "tflite-gpu").data)
    guessed = build(norm, "tflite-gpu", calibration=None)
    assert "REDUCE_MAX" in codes(guessed.data)
    assert any("checked on synthetic inputs" in note for note in guessed.report["notes"])


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (chain("y = Mul(x, big)", big=1e6), r"'y' \(Mul\): 'y' reaches \S+, and float16 ends at 65,504"),
        (chain("a = Mul(x, big) y = Sin(a)", big=1e6), r"'y' \(Sin\): 'a' reaches"),
        (chain("a = Mul(x, n) i = Cast<to=6>(a) y = Cast<to=1>(i)", n=3000.0), r"'i' \(Cast\): 'a' counts to"),
        (model("g (int64[4] x) => (int64[4] y) { a = Add(x, n) y = Mul(a, a) }", n=10**6), "int32 does not hold"),
    ],
)
def test_what_cannot_fit_is_refused_by_name(proto, message):
    with pytest.raises(qcompiler.CompileError, match=message):
        build(proto, "tflite-gpu", opt_level=0)


def test_a_divisor_that_no_factor_saves_is_warned_of():
    proto = chain("a = Mul(x, rows) b = Mul(a, a) s = ReduceSum(b, last) y = Div(b, s)", rows=ROWS, last=[1])
    assert any("'y' (Div) reads 's'" in warning for warning in build(proto, "tflite-gpu").warnings)


def test_an_input_beyond_int32_is_refused():
    proto = model("g (int64[4] x) => (float[4] y) { y = Cast<to=1>(x) }")
    with pytest.raises(qcompiler.CompileError, match="'x' do not fit int32"):
        build(proto, "tflite-gpu", calibration=[{"x": sample["x"] << 40} for sample in samples(proto, 4)])
