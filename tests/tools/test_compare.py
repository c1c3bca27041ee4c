import re

import numpy as np
import onnx
import pytest

from tests.batch.support import stage_labelled
from tests.command import classifier, detector, qcompile, stage
from tests.models import build, model, samples

pytestmark = pytest.mark.usefixtures("workspace")


def decibels(text):
    return [float(number) for number in re.findall(r"SQNR .*?(-?[\d.]+) dB", text)]


def two_heads(ports="float[1, 3, 8, 6] x) => (float[1, 4, 8, 6] a, float[1, 2, 8, 6] b", x="x", a="a", b="b"):
    return model(f"g ({ports}) {{ {a} = Conv({x}, v)  {b} = Conv({x}, w) }}", v=(4, 3, 1, 1), w=(2, 3, 1, 1))


@pytest.mark.parametrize(
    ("target", "options", "files"),
    [
        ("tflite-int8", {"io": "uint8", "channels_last": True}, "m.onnx c.bin"),
        ("tflite-int8", {}, "c.bin m.onnx"),
        ("onnx-qdq", {"io": "uint8", "channels_last": True}, "c.bin m.onnx"),
    ],
)
def test_it_agrees_with_the_compiles_own_verdict(target, options, files):
    result = build(stage(two_heads()), target, eval="m.npz", no_verify=False, **options)
    result.save("c.bin")
    status, out, err = qcompile(f"compare {files} --eval m.npz")
    assert (status, err) == (0, "")
    assert out.startswith("c.bin against m.onnx")
    assert decibels(out) == pytest.approx([output["sqnr_db"] for output in result.report["outputs"]], abs=0.06)


def test_a_ruined_part_is_not_hidden_and_fails_the_gate():
    build(stage(detector()), opt_level=1).save("c.tflite")
    status, out, err = qcompile("compare m.onnx c.tflite --calib m.npz --fail-under 20")
    assert status == 1
    assert decibels(out)[0] < 3
    assert "--fail-under 20 is not met" in err
    assert "RUINED" in err


def test_renamed_and_reordered_ports_are_paired_by_shape():
    stage(two_heads())
    onnx.save(two_heads("float[1, 3, 8, 6] i) => (float[1, 2, 8, 6] q, float[1, 4, 8, 6] p", "i", "p", "q"), "c.onnx")
    status, out, err = qcompile("compare m.onnx c.onnx")
    assert (status, decibels(out), err) == (0, [150, 150], "")


def test_pixels_need_their_flags():
    proto, rng = classifier(), np.random.default_rng(0)
    feeds = [{"x": (rng.integers(0, 256, (1, 3, 8, 6)) / 255).astype(np.float32)} for _ in range(16)]
    build(stage(proto, feeds=feeds), calibration=feeds, pixel_input=True, std=255).save("c.tflite")
    assert "add --pixel-input" in qcompile("compare m.onnx c.tflite --eval m.npz").err
    _, out, err = qcompile("compare m.onnx c.tflite --eval m.npz --pixel-input --std 255")
    assert (decibels(out)[0] > 25, err) == (True, "")


def test_synthetic_inputs_earn_no_score():
    build(stage(classifier())).save("c.tflite")
    status, out, err = qcompile("compare m.onnx c.tflite")
    assert (status, decibels(out), "add --eval" in err) == (0, [], True)
    assert qcompile("compare m.onnx c.tflite --fail-under 1").status == 2


def test_an_output_behind_top_k_is_said_to_be():
    text = "g (float[1, 64] x) => (float[1, 4] y, int64[1, 4] i) { s = MatMul(x, w)  y, i = TopK(s, k) }"
    proto = stage(model(text, w=(64, 64), k=[4]))
    build(proto, "onnx-qdq", calibration=samples(proto)).save("c.onnx")
    assert "'i' lies behind a TopK" in qcompile("compare m.onnx c.onnx --eval m.npz").err


def test_the_wrong_source_is_refused():
    stage(detector())
    build(classifier()).save("c.tflite")
    status, _, err = qcompile("compare m.onnx c.tflite --eval m.npz")
    assert (status, "'y' has the shape [1, 5]" in err) == (2, True)


def test_data_flags_are_used_or_refused():
    build(stage(classifier())).save("c.tflite")
    assert "give only one" in qcompile("compare m.onnx c.tflite --eval m.npz --calib m.npz").err
    assert "the data is arrays" in qcompile("compare m.onnx c.tflite --eval m.npz --mean 128 --std 60").err


def test_two_files_are_scored_against_their_source_or_each_other():
    proto = stage(two_heads())
    build(proto, "tflite-fp32").save("f.tflite")
    build(proto, io="int8").save("q.tflite")
    status, out, err = qcompile("compare f.tflite q.tflite --eval m.npz m.onnx --fail-under-output b=60")
    *exact, first, second = decibels(out)
    assert min(exact) > 80 and re.search(r"size .* of f.tflite", out)
    assert status == 1 and "q.tflite: --fail-under-output 60 is not met" in err and "f.tflite" not in err
    for files in ("f.tflite q.tflite", "q.tflite f.tflite"):
        status, out, err = qcompile(f"compare {files} --eval m.npz")
        assert (status, err) == (0, "") and out.startswith("q.tflite against f.tflite")
        assert decibels(out) == pytest.approx([first, second], abs=0.5)


def test_with_no_source_a_ruined_part_is_still_not_hidden():
    proto = stage(detector())
    build(proto).save("good.tflite")
    build(proto, opt_level=1).save("bad.tflite")
    status, out, _ = qcompile("compare good.tflite bad.tflite --eval m.npz --fail-under 6")
    assert status == 1 and decibels(out)[0] < 3 and "DEQUANTIZE" in out
    assert "name the source too" in qcompile("compare good.tflite bad.tflite --channels-last").err


def test_a_tasks_figure_comes_first():
    build(stage_labelled(wrong=16), "tflite-fp32").save("f.tflite")
    for words, count in (("m.onnx f.tflite", 32), ("f.tflite f.tflite --calib-samples 8", 8)):
        _, first, basis, *_ = qcompile(f"compare {words} --eval m.npz --task classify").out.splitlines()
        assert "classify: 50.0 in the source, 50.0 in the file" in first and f" {count} labelled samples" in basis
