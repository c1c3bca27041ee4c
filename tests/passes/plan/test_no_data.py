"""With no data, no range is guessed."""

import numpy as np
import pytest

import qcompiler
from tests.models import KERNELS, codes, fidelity, model, samples

RNG = np.random.default_rng(0)
DENSE = model(
    "g (float[1,128] x) => (float[1,16] y) { a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, v) }",
    w=(128, 128),
    v=(128, 16),
)
LOUDNESS = np.geomspace(1, 1000, 32)
# One scale for the whole of `r` erases its quiet channels, which the depthwise layer makes loud again.
UNEVEN = model(
    """g (float[1,3,16,16] x) => (float[1,32,32,32] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1)  r = Relu(a)  d = Conv<group=32, pads=[1,1,1,1]>(r, w2)
        c = Conv<pads=[1,1,1,1]>(d, w3)  y = ConvTranspose<strides=[2,2]>(c, w4)
    }""",
    w1=RNG.standard_normal((32, 3, 3, 3)) * LOUDNESS[:, None, None, None],
    w2=RNG.standard_normal((32, 1, 3, 3)) / LOUDNESS[:, None, None, None],
    w3=(64, 32, 3, 3),
    w4=(64, 32, 2, 2),
)


def scaled(proto, gain, offset=0):
    return [{"x": sample["x"] * np.float32(gain) + np.float32(offset)} for sample in samples(proto, 8)]


def precisions(result):
    return [node["precision"] for node in result.report["nodes"] if node["op"] in ("Conv", "Gemm", "MatMul")]


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("target", ["tflite-int8", "tflite-int16x8", "onnx-qdq"])
@pytest.mark.parametrize("proto", [DENSE, UNEVEN], ids=["dense", "uneven"])
def test_the_file_is_small_and_right_at_any_range(proto, target, level):
    result = qcompiler.compile(proto, target=target, opt_level=level)
    assert len(result.data) < 0.45 * proto.ByteSize() and not result.warnings
    assert any("--calib gives it static scales" in note for note in result.report["notes"])
    for gain, offset in ((0.01, 0), (40, 20)):
        assert fidelity(proto, result.data, scaled(proto, gain, offset)) > 30


@pytest.mark.parametrize("kernels", KERNELS)
def test_integer_weights_reach_float_kernels(kernels):
    data = qcompiler.compile(UNEVEN, opt_level=1).data
    assert codes(data).count("DEQUANTIZE") == 4 and fidelity(UNEVEN, data, kernels=kernels) > 30


def test_the_default_level_scales_at_run_time_only_where_that_is_harmless():
    plain, chosen = (qcompiler.compile(UNEVEN, target="tflite-dynamic", opt_level=level).data for level in (1, 2))
    assert fidelity(UNEVEN, plain, kernels="reference") < 20 < 30 < fidelity(UNEVEN, chosen, kernels="reference")
    assert codes(qcompiler.compile(UNEVEN).data).count("DEQUANTIZE") < 4


def test_a_small_layer_that_rounding_would_harm_stays_float():
    proto = model(
        "g (float[1,3,8,8] x) => (y) { a = Conv(x, w1)  b = Conv(a, w2)  y = Conv<pads=[1,1,1,1]>(b, w3) }",
        w1=RNG.standard_normal((32, 3, 1, 1)) * LOUDNESS[:, None, None, None],
        w2=RNG.standard_normal((32, 32, 1, 1)) / LOUDNESS[:, None, None],
        w3=(64, 32, 3, 3),
    )
    result = qcompiler.compile(proto)
    assert precisions(result)[1:] == ["float", "int8-dynamic"] and fidelity(proto, result.data) > 35


@pytest.mark.parametrize(("units", "offset"), [(np.geomspace(1, 1e4, 16), 0), (1, 1013)])
@pytest.mark.parametrize("first", ["Identity", "Relu", "Abs"])
def test_inputs_of_unlike_units_keep_their_layer_in_float(units, offset, first):
    weights = RNG.standard_normal((16, 8)) / np.reshape(units, (-1, 1))
    text = f"g (float[1,16] x) => (float[1,8] y) {{ t = {first}(x)  y = Gemm(t, w, b) }}"
    proto = model(text, w=weights, b=-offset * weights.sum(0))
    assert fidelity(proto, qcompiler.compile(proto, opt_level=1).data, scaled(proto, units, offset)) > 40


@pytest.mark.parametrize(
    "options",
    [
        {"target": "tflite-micro"},
        {"target": "tflite-ethos-u"},
        {"target": "onnx-qdq-qnn"},
        {"target": "onnx-qdq-tensorrt"},
        {"integer_only": True},
        {"input_type": "int8"},
        {"keep_int8": "y"},
        {"keep_int16": "y", "target": "tflite-dynamic"},
        {"activations": "symmetric"},
        {"ranges": "mse"},
    ],
    ids=str,
)
def test_what_needs_static_scales_needs_data_or_a_range(options):
    with pytest.raises(qcompiler.UsageError, match=r"needs static scales.*'x'(.|\n)*--calib.*--input-range"):
        qcompiler.compile(DENSE, **options)
    assert precisions(qcompiler.compile(DENSE, input_range=(0, 100), **options))[-1] != "int8-dynamic"


def test_a_stated_range_holds_for_inputs_that_lean_to_one_end():
    proto = model("g (float[1,64] x) => (float[1,8] y) { y = MatMul(x, w) }", w=RNG.uniform(0, 1, (64, 8)))
    result = qcompiler.compile(proto, opt_level=1, input_range=(0, 100))
    assert precisions(result) == ["int8"] and fidelity(proto, result.data, scaled(proto, 2, 90)) > 30


@pytest.mark.parametrize(("shape", "precision"), [("1,3,8,8", "int8"), ("1,8", "int8-dynamic")])
def test_bytes_state_their_range_if_they_are_pixels(shape, precision):
    proto = model(f"g (uint8[{shape}] x) => (y) {{ f = Cast<to=1>(x)  y = MatMul(f, w) }}", w=(8, 4))
    if precision == "int8":
        proto = model(f"g (uint8[{shape}] x) => (y) {{ f = Cast<to=1>(x)  y = Conv(f, w) }}", w=(4, 3, 1, 1))
    assert precisions(qcompiler.compile(proto)) == [precision]
    assert precisions(qcompiler.compile(proto, target="onnx-qdq-tensorrt")) == ["int8"]


@pytest.mark.parametrize("level", [1, 2])
def test_a_guess_outside_the_domain_of_a_log_condemns_nothing(level):
    proto = model(
        "g (float[1,128] x) => (float[1,16] y) { l = Log(x)  a = MatMul(l, w)  r = Relu(a)  y = MatMul(r, v) }",
        w=(128, 128),
        v=(128, 16),
    )
    data = qcompiler.compile(proto, opt_level=level).data
    assert len(data) < 0.45 * proto.ByteSize() and fidelity(proto, data, scaled(proto, 1, 10)) > 30


def test_a_plane_of_bytes_beside_an_image_may_be_a_mask():
    proto = model(
        """g (uint8[1,3,8,8] x, uint8[1,1,8,8] mask) => (y) {
            f = Cast<to=1>(x)  m = Cast<to=1>(mask)  kept = Mul(f, m)  y = Conv(kept, w)
        }""",
        w=(4, 3, 1, 1),
    )
    feeds = [sample | {"x": RNG.integers(0, 256, (1, 3, 8, 8), np.uint8)} for sample in samples(proto, 4)]
    assert fidelity(proto, qcompiler.compile(proto).data, feeds) > 30
