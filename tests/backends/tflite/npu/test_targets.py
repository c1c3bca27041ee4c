import os

import numpy as np
import pytest

import qcompiler
from qcompiler.backends.tflite.npu.qualcomm import VARIABLE
from qcompiler.testing import Input, case, weights
from tests.backends.tflite.micro.test_targets import NET
from tests.models import build, codes, fidelity, model, run_onnx, run_tflite, samples, tflite_operators

IMAGE, CUBE = Input((1, 4, 7, 6)), Input((2, 3, 8))
CASES = {
    "abs": case("Abs", CUBE),
    "clip": case("Clip", CUBE, -0.5, 1.25),
    "dense": case("MatMul", CUBE, weights(8, 5)),
    "depth to space": case("DepthToSpace", IMAGE, blocksize=2),
    "space to depth": case("SpaceToDepth", Input((2, 3, 4, 6)), blocksize=2),
    "depthwise": case("Conv", IMAGE, weights(4, 1, 3, 3), weights(4), group=4),
    "depthwise, 1-D": case("Conv", Input((1, 4, 9)), weights(4, 1, 3), group=4, strides=[2]),
    "depthwise, unequal": case("Conv", IMAGE, weights(4, 1, 3, 3), group=4, strides=[2, 1]),
    "depthwise, doubling": case("Conv", IMAGE, weights(8, 1, 3, 3), group=4, strides=[3, 3]),
    "exp": case("Exp", CUBE),
    "expand": case("Expand", Input((2, 1, 1)), [3, 2, 21, 2]),
    "five axes": case("Transpose", Input((2, 3, 2, 4, 3)), perm=[4, 2, 0, 3, 1]),
    "gather": case("Gather", CUBE, [[5, 6], [-1, 0]], axis=2),
    "least": case("ReduceMin", CUBE, [1]),
    "pad": case("Pad", IMAGE, [0, 1, 2, 0, 0, 2, 1, 2], 0.5),
    "reflect": case("Pad", CUBE, [0, 1, 2, 0, 1, 0], mode="reflect"),
    "quotient": case("Div", CUBE, Input((2, 3, 8), -3, -1)),
    "normalize": case("LpNormalization", CUBE),
    "relu6": case("Clip", Input((8, 8), -9, 9), 0.0, 6.0),
    "reverse": case("Slice", CUBE, [-1], [-99], [2], [-1]),
    "root": case("Sqrt", Input((4, 8), 0, 9)),
    "stride": case("Slice", CUBE, [1], [99], [2], [2]),
    "sum": case("ReduceSum", Input((2, 3, 8), 0, 1), [2]),
    "tile": case("Tile", CUBE, [1, 2, 11]),
    "transposed": case("ConvTranspose", IMAGE, weights(4, 3, 5, 5), strides=[2, 2], auto_pad="SAME_UPPER"),
}
DETECTOR = model(
    """m (float[1,8,32] x) => (float[1,32,6] y) <float pixels = {640}> {
        raw = Conv(x, v)  unit = Sigmoid(raw)  boxes = Mul(unit, pixels)
        logits = Conv(x, w)  scores = Sigmoid(logits)
        joined = Concat<axis=1>(boxes, scores)  y = Transpose<perm=[0,2,1]>(joined)
    }""",
    v=(4, 8, 1),
    w=(2, 8, 1),
)
LOOKUP = model(
    "m (int32[1,4] ids) => (float[1,4,8] y) { rows = Gather(table, ids) y = MatMul(rows, w) }", table=(9, 8), w=(8, 8)
)
needs_qualcomm = pytest.mark.skipif(not os.environ.get(VARIABLE), reason=f"{VARIABLE} is not set")
each_case = pytest.mark.parametrize(
    ("name", "options"), [(name, options) for name in CASES for options in ({}, {"keep_int16": ["*"]})]
)


def compiled(name, **options):
    feeds = CASES[name].samples
    return build(CASES[name].model, "tflite-npu", calibration=feeds, eval=feeds, opt_level=0, **options)


@each_case
def test_it_is_right_in_integers_on_four_axes_and_both_vendors_list_its_operators(name, options):
    for chip in ("SM8650", "mt6989"):
        result = compiled(name, chip=chip, **options)
        assert result.report["device"]["fallbacks"] == []
        assert fidelity(CASES[name].model, result.data, CASES[name].samples) > 28
        inner = [op for op in tflite_operators(result.data) if op["code"] not in ("QUANTIZE", "DEQUANTIZE", "RESHAPE")]
        assert all(len(t["shape"]) <= 4 and t["type"] != "float32" for op in inner for t in op["inputs"])


@needs_qualcomm
@each_case
def test_qualcomms_compiler_takes_it_whole(name, options):
    device = compiled(name, no_verify=False, **options).report["device"]
    assert (device["ran"], device["partitions"], device["fallbacks"]) == (True, 1, [])


@needs_qualcomm
@pytest.mark.parametrize(
    "text",
    [
        "m (int32[4] n) => (float[4] y) { odd = Cast<to=1>(n) y = Tanh(odd) }",
        "m (bool[4] a, bool[4] b) => (bool[4] odd) { odd = Xor(a, b) }",
    ],
)
def test_qualcomms_compiler_leaves_what_the_rules_predict(text):
    asked, predicted = (build(model(text), "tflite-npu", no_verify=skip).report["device"] for skip in (False, True))
    assert asked["ran"] and [each["name"] for each in asked["fallbacks"]] == ["odd"]
    assert asked["fallbacks"] == predicted["fallbacks"]


def test_without_its_compiler_a_cnn_is_placed_by_the_rules_and_all_vendors_list_it(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    device = build(NET, "tflite-npu", no_verify=False, strict=True).report["device"]
    assert (device["ran"], device["partitions"], device["fallbacks"]) == (False, 1, [])
    assert [VARIABLE in note for note in device["notes"]] == [True]


def test_a_fallback_is_a_warning_on_the_chosen_chip_and_a_note_on_others():
    notes = build(LOOKUP, "tflite-npu").report["device"]["notes"]
    assert any("MediaTek's NPU would not take" in note and "1 GATHER" in note for note in notes)
    with pytest.raises(qcompiler.CompileError, match=r"'rows' \(Gather\): MediaTek's NPU has no GATHER"):
        build(LOOKUP, "tflite-npu", chip="MT6989", no_verify=False, strict=True)


def test_the_edge_tpu_takes_no_int16():
    left = compiled("depthwise", chip="edge-tpu", keep_int16=["*"]).report["device"]["fallbacks"]
    assert "the Edge TPU has no int16 DEPTHWISE_CONV_2D" in [each["reason"] for each in left]


def test_the_ends_of_a_slice_lie_within_its_axes():
    assert (2**30).to_bytes(4, "little") not in compiled("stride").data


def test_the_last_axis_is_padded_apart_from_the_others():
    assert codes(compiled("pad", io="int8").data) == ["PADV2", "RESHAPE", "PADV2", "RESHAPE"]


@pytest.mark.parametrize(("low", "high"), [(-10, 0), (-4, 6), (-30, -20), (-0.01, 0.01)])
@pytest.mark.parametrize(("options", "least"), [({}, 55), ({"keep_int8": ["y"]}, 27)])
def test_an_exponential_is_accurate_wherever_its_range_lies(low, high, options, least):
    proto = model("m (float[400] x) => (float[400] y) { y = Exp(x) }")
    feeds = [{"x": np.linspace(low, high, 400, dtype=np.float32)}]
    data = build(proto, "tflite-npu", calibration=feeds, opt_level=0, **options).data
    assert "EXP" not in codes(data) and fidelity(proto, data, feeds) > least


def test_a_bias_too_large_for_int32_widens_the_scale_of_its_weights():
    text = "m (float[1,4] x) => (float[1,2] y) { y = Gemm<transB=1>(x, w, b) }"
    proto = model(text, w=(2, 4), b=[3000.0, 0.0])
    data = build(proto, "tflite-npu", keep_int16=["y"], opt_level=0).data
    (bias,) = [op["inputs"][2] for op in tflite_operators(data) if op["code"] == "CONV_2D"]
    assert bias["type"] == "int64" and 3000 / bias["scale"][0] < 2**31 and fidelity(proto, data) > 40


@pytest.mark.parametrize("options", [{"opt_level": 0}, {"opt_level": 2}, {"keep_int16": ["*"]}])
def test_boxes_and_scores_are_joined_after_their_conversion(options):
    result, feeds = build(DETECTOR, "tflite-npu", **options), samples(DETECTOR, 1)
    scores, expected = (found[0]["y"][..., 4:] for found in (run_tflite(result.data, feeds), run_onnx(DETECTOR, feeds)))
    np.testing.assert_allclose(scores, expected, atol=0.03)
    floats = [op["code"] for op in tflite_operators(result.data) if op["outputs"][0]["type"] == "float32"]
    assert floats[:2] == ["DEQUANTIZE"] * 2 and set(floats[2:]) <= {"CONCATENATION", "RESHAPE", "TRANSPOSE"}
    assert result.report["device"]["fallbacks"] == [] and not any("reject" in note for note in result.report["notes"])


def test_like_parts_and_files_of_integers_only_are_joined_in_integers():
    like = model("m (float[4] x) => (float[8] y) { a = Tanh(x) y = Concat<axis=0>(a, x) }")
    for data in (build(like, "tflite-npu").data, build(DETECTOR, "tflite-npu", integer_only=True).data):
        assert codes(data).count("DEQUANTIZE") == 1 and codes(data)[-1] == "DEQUANTIZE"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m (float[n,4] x) => (float[n,4] y) { y = Tanh(x) }", "static shapes.*--shape"),
        ("m (float[4] x) => (float[4] y) { y = Sin(x) }", "'y' .Sin.: tflite-npu has no kernel"),
        ("m (float[4] x, float[4] z) => (bool[4] y) { y = Less(x, z) }", "'y' .Less.: tflite-npu has no int8 kernel"),
    ],
)
def test_what_no_npu_takes_is_refused_by_name(text, message):
    with pytest.raises(qcompiler.CompileError, match=message):
        build(model(text), "tflite-npu", opt_level=0)


def test_a_wrong_chip_or_folder_is_a_usage_error(monkeypatch, tmp_path):
    with pytest.raises(qcompiler.UsageError, match=r"--chip.*'A17'.*SM8650"):
        build(NET, "tflite-npu", chip="A17")
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    with pytest.raises(qcompiler.UsageError, match=r"lacks ai_edge_litert.*pip install"):
        build(NET, "tflite-npu", no_verify=False)
