import json
import shlex

import numpy as np
import onnx
import pytest

from qcompiler.report.histogram import Histogram
from tests.command import classifier, detector, qcompile, stage
from tests.models import build, model, samples, tflite_operators


def by_name(report):
    return {node["name"]: node for node in report["nodes"]}


def chain_with_one_bad_layer():
    """An outlier channel, which nothing reads, leaves the others of `bad` a few steps of their grid."""
    rng = np.random.default_rng(0)
    loud, deaf = rng.standard_normal((2, 8, 8)) / 3
    loud[:, 0], deaf[0] = 100 * loud[:, 0], 0
    text = """g (float[4, 8] x) => (float[4, 8] y) {
        first = MatMul(x, a)  bent = LeakyRelu(first)  bad = MatMul(bent, loud)  y = MatMul(bad, deaf)
    }"""
    return model(text, a=(8, 8), loud=loud, deaf=deaf)


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        ("tflite-int8", "int8"),
        ("tflite-uint8", "uint8"),
        ("tflite-int16x8", "int16"),
        ("tflite-dynamic", "int8-dynamic"),
        ("tflite-fp32", "float"),
        ("onnx-qdq", "uint8"),
        ("onnx", "float"),
    ],
)
def test_every_target_reports_onnx_ops_by_source_name(target, precision):
    report = build(classifier(), target, opt_level=1, eval=samples(classifier(), 4)).report
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert all(onnx.defs.has(node["op"]) and node["reason"] for node in report["nodes"])
    assert all(node["sqnr_db"] > 25 for node in report["nodes"])
    nodes = by_name(report)
    assert (nodes["conv"]["op"], nodes["conv"]["precision"], nodes["y"]["op"]) == ("Conv", precision, "Gemm")


def test_the_scales_are_the_files():
    result = build(classifier())
    written = next(op for op in tflite_operators(result.data) if op["code"] == "CONV_2D")
    conv = by_name(result.report)["conv"]
    assert [np.ravel(t["scale"]).tolist() for t in conv["inputs"]] == [t["scale"] for t in written["inputs"]]
    assert [conv["outputs"][0][key] for key in ("scale", "zero_point")] == [
        written["outputs"][0][key][0] for key in ("scale", "zero_point")
    ]
    assert result.report["size_bytes"] == len(result.data)
    assert [result.report["nodes"][end]["op"] for end in (0, -1)] == ["QuantizeLinear", "DequantizeLinear"]


def test_the_last_node_is_scored_as_the_output_is():
    report = build(detector(), opt_level=1, no_verify=False, fail_under=-1000).report
    (output,) = report["outputs"]
    assert (output["state"], len(output["parts"])) == ("ruined", 2)
    assert output["sqnr_db"] == min(part["sqnr_db"] for part in output["parts"])
    assert by_name(report)["y"]["sqnr_db"] == pytest.approx(output["sqnr_db"], abs=1)
    assert by_name(report)["scores"]["sqnr_db"] > 30


@pytest.mark.parametrize("name", ["it's a $(name)", "-y"])
def test_the_flags_of_the_worst_node_mend_the_model(workspace, name):
    proto = detector()
    proto.graph.node[3].name = name
    stage(proto)
    command = "m.onnx --calib m.npz -O1 -o m.tflite --report r.json --fail-under=-1000 "

    def measure(flags):
        assert qcompile(command + flags).status == 0
        report = json.loads((workspace / "r.json").read_text())
        return report["outputs"][0]["sqnr_db"], report

    before, report = measure("")
    flags = " ".join(report["worst_nodes"][0]["flags"])
    assert any(word.endswith(name) for word in shlex.split(flags))
    after, report = measure(flags)
    assert after > before + 15
    assert by_name(report)[name]["precision"] == "float"
    assert [selector["count"] for selector in report["selectors"]] == [1] * flags.count("--keep-float")


def test_from_o2_the_blame_goes_to_the_source_of_the_noise():
    proto = chain_with_one_bad_layer()
    worst = build(proto, keep_int8="*", disable_pass="equalize-channels", eval=samples(proto)).report["worst_nodes"]
    assert (worst[0]["name"], worst[0]["noise_share"] > 0.75) == ("bad", True)


def test_what_a_sigmoid_cannot_tell_apart_is_not_lost():
    proto = model("g (float[4, 8] x) => (float[4, 8] y) { wide = MatMul(x, w)  y = Sigmoid(wide) }", w=20 * np.eye(8))
    wide = by_name(build(proto, keep_int8="*", ranges="minmax", eval=samples(proto)).report)["wide"]
    assert wide["outputs"][0]["range"][1] < 15
    assert wide["sqnr_db"] > 25


def test_an_integer_only_model_is_offered_int16():
    report = build(detector(), opt_level=1, integer_only=True).report
    assert report["worst_nodes"][0]["flags"] == ["--keep-int16 y"]


def test_float_islands_have_their_reasons():
    report = build(chain_with_one_bad_layer(), opt_level=1, keep_float=["until:bent", "y"]).report
    islands = [
        ([report["nodes"][i]["name"] for i in each["nodes"]], each["reasons"]) for each in report["float_islands"]
    ]
    assert islands == [(["first", "bent"], {"--keep-float until:bent": 2}), (["y"], {"--keep-float y": 1})]


def test_the_same_inputs_give_the_same_report():
    assert json.dumps(build(classifier()).report) == json.dumps(build(classifier()).report)


def test_values_that_are_not_finite_leave_the_json_strict():
    proto = model("g (float[1, 8] x, float[1] t) => (float[1, 8] y) { l = Log(x)  y = Add(l, t) }")
    report = build(proto, "onnx", set_input={"t": -np.inf}, calibration=samples(proto, 4)).report
    assert json.loads(json.dumps(report, allow_nan=False))["nodes"][0]["sqnr_db"] > 100


@pytest.mark.parametrize("batches", [[[0, 1, 1], [-3, 5, np.nan]], [[2, 2], [2]], [[1e-30, 3e38, -3e38]]])
def test_a_histogram_counts_every_finite_value(batches):
    histogram, values = Histogram(), np.concatenate(batches).astype(np.float32)
    for batch in batches:
        histogram.add(np.array(batch, np.float32))
    summary = histogram.as_json()
    assert (summary["low"], summary["high"]) == (np.nanmin(values), np.nanmax(values))
    assert sum(summary["counts"]) == np.isfinite(values).sum()
    assert summary["counts"][0]
