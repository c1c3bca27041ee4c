import re

import pytest

import qcompiler
from qcompiler.testing import Input, case, weights
from tests.models import build, fidelity, model, run_tflite, samples, tflite_operators

ATTENTION = model("m (float[1,4,8] q, float[1,8,4] k) => (float[1,4,4] y) { scores = MatMul(q, k) y = Tanh(scores) }")
IMAGE = Input((1, 4, 21, 18))


@pytest.fixture
def vela():
    pytest.importorskip("ethosu.vela")


@pytest.mark.parametrize(
    ("kernel", "attrs"),
    [
        ((11, 11), {"strides": [4, 4], "pads": [2, 2, 2, 2]}),
        ((5, 5), {"strides": [4, 4], "auto_pad": "SAME_UPPER"}),
        ((4, 4), {"strides": [4, 4]}),
        ((3, 2), {"strides": [5, 1], "dilations": [2, 3], "pads": [1, 0, 3, 1]}),
        ((1, 2), {"strides": [1, 6]}),
        ((5, 1), {"strides": [4, 4], "group": 2}),
    ],
)
def test_a_wide_stride_becomes_a_stride_of_one_with_the_same_codes(kernel, attrs):
    proto = case("Conv", IMAGE, weights(4, 4 // attrs.get("group", 1), *kernel), weights(4), **attrs).model
    folded, plain = (build(proto, target, opt_level=0).data for target in ("tflite-ethos-u", "tflite-micro"))
    (conv,) = [operator for operator in tflite_operators(folded) if operator["code"] == "CONV_2D"]
    assert conv["inputs"][0]["shape"][-1] == 4 * attrs["strides"][0] * attrs["strides"][1]
    feeds = samples(proto, 1)
    assert (run_tflite(folded, feeds, "reference")[0]["y0"] == run_tflite(plain, feeds, "reference")[0]["y0"]).all()


def test_vela_takes_a_padded_stride_of_four_and_gives_cycles_and_sram(vela):
    proto = case("Conv", IMAGE, weights(4, 4, 7, 7), strides=[4, 4], pads=[3, 3, 3, 3]).model
    device = build(proto, "tflite-ethos-u", channels_last=True, no_verify=False, strict=True).report["device"]
    assert (device["ran"], device["partitions"], device["fallbacks"]) == (True, 1, [])
    assert re.search(r"[1-9][\d,]* cycles on an ethos-u55-128.* [\d.]+ KiB of SRAM", " ".join(device["notes"]))


@pytest.mark.parametrize("no_verify", [False, True])
@pytest.mark.parametrize(("chip", "left"), [(None, [("scores", "MatMul")]), ("Ethos-U85-256", [])])
def test_an_int16_product_is_reported_on_the_chips_that_lack_it(chip, left, no_verify, vela):
    device = build(ATTENTION, "tflite-ethos-u", keep_int16=["scores"], chip=chip, no_verify=no_verify).report["device"]
    assert [(each["name"], each["op"]) for each in device["fallbacks"]] == left
    assert device["ran"] is not no_verify and device["partitions"] == 1


def test_strict_fails_on_a_fallback_with_velas_reason(vela):
    with pytest.raises(qcompiler.CompileError, match=r"'scores' \(MatMul\): .*BATCH_MATMUL.*unsupported IFM type"):
        build(ATTENTION, "tflite-ethos-u", keep_int16=["scores"], no_verify=False, strict=True)


def test_a_fallback_between_two_layers_makes_two_partitions():
    text = "m (float[1,8] x) => (float[1,8] y) { a = MatMul(x, w) wave = Sin(a) y = MatMul(wave, w) }"
    device = build(model(text, w=(8, 8)), "tflite-ethos-u").report["device"]
    assert {each["name"] for each in device["fallbacks"]} == {"wave"} and device["partitions"] >= 2


def test_a_pixel_shuffle_is_a_transpose_that_the_npu_has():
    proto = case("DepthToSpace", Input((2, 8, 3, 5)), blocksize=2).model
    result = build(proto, "tflite-ethos-u")
    assert result.report["device"]["fallbacks"] == [] and fidelity(proto, result.data) > 30


@pytest.mark.parametrize(
    ("target", "message"), [("tflite-ethos-u", "choose from ethos-u55-32"), ("tflite-micro", "does not apply")]
)
def test_a_chip_that_the_target_lacks_is_a_usage_error(target, message):
    with pytest.raises(qcompiler.UsageError, match=message):
        build(ATTENTION, target, chip="SM8650")
