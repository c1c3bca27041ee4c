"""A ruined file is rescued, or not written."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

import qcompiler
from qcompiler.driver import preflight as _preflight
from qcompiler.target.registry import load_target
from tests.command import detector, qcompile, stage
from tests.models import build, fidelity, model, run, run_onnx, samples

RNG = np.random.default_rng(0)
# Powers span many decades, and the smallest round to zero before the Log, which a gradient does not show.
LOG_POWER = model(
    """g (float[1,16,32] x) => (float[1,4,16,12] y) {
        power = Mul(x, x)  mel = MatMul(power, bank)  floored = Add(mel, tiny)  logs = Log(floored)
        image = Unsqueeze(logs, one)  a = Conv<pads=[1,1,1,1]>(image, w1)  r = Relu(a)  y = Conv(r, w2)
    }""",
    bank=np.abs(RNG.standard_normal((32, 12))) / 10,
    tiny=1e-6,
    one=[1],
    w1=(8, 1, 3, 3),
    w2=(4, 8, 1, 1),
)
TIMESTAMPS = model("g (double[1,2] x) => (double[1,1] y) { y = MatMul(x, w) }")
TIMESTAMPS.graph.initializer.append(onnx.numpy_helper.from_array(np.array([[1.0], [-1.0]]), "w"))


def sounds(count, seed):
    rng = np.random.default_rng(seed)
    return [{"x": np.float32(rng.standard_normal((1, 16, 32)) * 10 ** rng.uniform(-2.5, -0.5))} for _ in range(count)]


def regression(gain, offset):
    return model(
        "g (float[1,8] x) => (float[1,3] y) { a = MatMul(x, w)  r = Relu(a)  y = Gemm(r, v, b) }",
        w=(8, 16),
        v=RNG.standard_normal((16, 3)) / 4 * gain,
        b=np.float32(offset),
    )


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
def test_a_ruined_file_is_rescued_to_a_good_figure_and_the_price_is_given(target):
    result = build(LOG_POWER, target, calibration=sounds(64, 1), no_verify=False)
    assert fidelity(LOG_POWER, result.data, sounds(16, 2)) > 22
    assert [node["precision"] for node in result.report["nodes"] if node["op"] == "Conv"][-1] != "float"
    [note] = [note for note in result.report["notes"] if note.startswith("the rescue")]
    assert "dB became" in note and "in size" in note and "in time" in note


def test_a_gate_does_not_change_the_rescue():
    plain, gated = (
        build(LOG_POWER, calibration=sounds(64, 1), no_verify=False, fail_under=least) for least in (None, -1000)
    )
    assert plain.data == gated.data


@pytest.mark.parametrize(("gain", "offset"), [([1000, 1, 0.5], [0, 0, 0]), ([1, 1, 1], [1013, 20, -3000])])
def test_every_column_of_a_regression_survives_or_the_compile_fails(gain, offset):
    proto = regression(gain, offset)
    feeds, data = samples(proto, 100, seed=2), build(proto, no_verify=False).data
    expected, actual = (np.concatenate([r["y"] for r in side]) for side in (run_onnx(proto, feeds), run(data, feeds)))
    assert np.max(np.mean((expected - actual) ** 2, 0) / expected.var(0)) < 0.02
    with pytest.raises(qcompiler.CompileError, match="RUINED"):
        build(proto, opt_level=1, no_verify=False)


@pytest.mark.parametrize(
    ("flags", "cure"),
    [("-O1", "-O2"), ("--disable-pass guard", "guard"), ("--keep-int8 '*'", "--keep-int8")],
)
def test_what_may_not_be_rescued_fails_and_harms_nothing(workspace, flags, cure):
    stage(detector())
    (workspace / "m.tflite").write_bytes(b"last week's")
    done = qcompile(f"m.onnx --calib m.npz -o m.tflite --report r.json {flags}")
    assert done.status == 1 and "RUINED" in done.err and cure in done.err
    assert (workspace / "m.tflite").read_bytes() == b"last week's"
    assert json.loads((workspace / "r.json").read_text())["outputs"][0]["state"] == "ruined"
    assert qcompile(f"m.onnx --calib m.npz -o m.tflite --fail-under=-1000 {flags}").status == 0


def test_synthetic_inputs_in_a_stated_range_can_show_ruin():
    with pytest.raises(qcompiler.CompileError, match="wrong on synthetic inputs"):
        qcompiler.compile(detector(), opt_level=1, input_range=(-3, 3))


@pytest.mark.parametrize("target", ["tflite-fp32", "tflite-int8", "tflite-micro", "onnx"])
def test_doubles_that_float32_cannot_hold_are_caught(target):
    feeds = [{"x": 1.7e9 + RNG.uniform(0, 50, (1, 2))} for _ in range(16)]
    with pytest.raises(qcompiler.CompileError, match="computes in double"):
        qcompiler.compile(TIMESTAMPS, target=target, calibration=feeds)


@pytest.mark.parametrize(("nearest", "runtime"), [(True, "LiteRT"), (False, "qcompiler's simulation")])
def test_a_file_whose_runtime_is_missing_is_scored_on_another(monkeypatch, nearest, runtime):
    micro = load_target("tflite-micro")
    runner = replace(micro.runner, requires="a_missing_module", fallback=micro.runner.fallback if nearest else None)
    monkeypatch.setattr(_preflight, "load_target", lambda name: replace(micro, runner=runner))
    with pytest.raises(qcompiler.CompileError, match="RUINED"):
        build(detector(), opt_level=1, no_verify=False)
    report = build(detector(), no_verify=False).report
    assert (report["verified"], report["outputs"][0]["state"]) == (False, "good") and runtime in report["basis"]


def test_a_source_that_onnx_runtime_cannot_run_is_scored_by_its_float_graph():
    proto = model("g (double[1,2,4,4] x) => (double[1,3,4,4] y) { y = Conv(x, w) }")
    weights = np.random.default_rng(0).standard_normal((3, 2, 1, 1))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    result = build(proto, no_verify=False)
    assert result.report["outputs"][0]["sqnr_db"] > 25 and "its own float graph" in result.warnings[0]


def test_rows_that_a_threshold_picks_are_scored_before_it():
    proto = model(
        """g (float[1,16] x) => (float[K] y) {
            s = MatMul(x, w)  flat = Reshape(s, all)  keep = Greater(flat, zero)  at = NonZero(keep)
            list = Reshape(at, all)  y = Gather(flat, list)
        }""",
        w=(16, 512),
        all=[-1],
        zero=0.0,
    )
    report = build(proto, opt_level=1, no_verify=False).report
    assert report["outputs"][0]["scored_before_selection"] and report["outputs"][0]["sqnr_db"] > 25


def test_a_boolean_output_is_scored_before_its_threshold():
    proto = model("g (float[1,64] x) => (bool[1,8] y) { s = MatMul(x, w)  y = Greater(s, zero) }", w=(64, 8), zero=0.0)
    [output] = build(proto, no_verify=False).report["outputs"]
    assert output["scored_before_selection"] and output["parts"][0]["tensors"] == ["s"]
