import numpy as np
import pytest

import qcompiler
from qcompiler.analysis.noise import node_noise
from tests.models import build, fidelity, model, run_onnx, samples, tflite_operators
from tests.passes.harness import run_until

CHAIN = model(
    """g (float[1,8,12,12] x) => (float[1,10] y) {
        c1 = Conv(x, w1)  r1 = Relu(c1)  c2 = Conv(r1, w2)  r2 = Relu(c2)
        c3 = Conv(r2, w3)  f = Flatten(c3)  y = MatMul(f, w4)
    }""",
    w1=(8, 8, 3, 3),
    w2=(8, 8, 3, 3),
    w3=(4, 8, 3, 3),
    w4=(144, 10),
)
# An offset that is added and taken away again leaves the signal a few codes.
SWAMPED = model(
    """g (float[1,16,8,8] x) => (float[1,16,8,8] y) {
        a = Conv(x, w)  r = Relu(a)  up = Add(r, offset)  pooled = Abs(up)
        down = Sub(pooled, offset)  s = Relu(down)  y = Conv(s, w)
    }""",
    w=(16, 16, 1, 1),
    offset=np.linspace(0, 500, 64).reshape(8, 8),
)


def precisions(result, op):
    return [node["precision"] for node in result.report["nodes"] if node["op"] == op]


def test_the_estimate_is_near_what_the_runtime_gives():
    passes = ["compensate-rounding", "correct-bias"]
    graph, _ = run_until("compensate-rounding", CHAIN, passes=passes)
    estimate = -10 * np.log10(sum(node_noise(graph).values()))
    report = build(CHAIN, passes=passes, eval=samples(CHAIN, 32), no_verify=False).report
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(estimate, abs=2)


def test_a_healthy_network_is_left_alone():
    result = build(CHAIN)
    assert set(precisions(result, "Conv") + precisions(result, "MatMul")) == {"int8"}


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
def test_a_swamped_signal_is_raised_and_the_convolutions_are_not(target):
    result = build(SWAMPED, target)
    assert (
        fidelity(SWAMPED, build(SWAMPED, target, disable_pass="guard").data) < 12 < 28 < fidelity(SWAMPED, result.data)
    )
    assert "float" not in precisions(result, "Conv")
    assert any("mixed precision" in node["reason"] and node["precision"] == "float" for node in result.report["nodes"])


def test_the_pass_works_alone():
    assert fidelity(SWAMPED, build(SWAMPED, passes="guard").data) > 28


def test_the_guard_never_overrides_a_flag():
    assert precisions(build(SWAMPED, keep_int8="up"), "Add") == ["int8"]


def test_integer_only_climbs_to_int16():
    data = build(SWAMPED, integer_only=True).data
    inside = [op["outputs"][0]["type"] for op in tflite_operators(data) if op["code"] != "DEQUANTIZE"]
    assert set(inside) == {"int8", "int16"} and fidelity(SWAMPED, data) > 25


def test_a_ruined_output_names_the_node_and_a_flag():
    [warning] = build(SWAMPED, opt_level=1, no_verify=False, fail_under=-1000).warnings
    assert "'y' is" in warning and "--keep-float up" in warning


def test_min_sqnr_raises_more_for_a_higher_goal():
    modest, high = (build(CHAIN, min_sqnr=goal, no_verify=False) for goal in (20, 50))
    assert set(precisions(modest, "Conv")) == {"int8"}
    assert high.report["outputs"][0]["sqnr_db"] >= 50 and "int8" not in precisions(high, "Conv")


def test_an_unreachable_goal_says_how_far_it_got():
    with pytest.raises(qcompiler.CompileError, match=r"out of reach.* \d+\.?\d* dB"):
        build(CHAIN, min_sqnr=90, integer_only=True, no_verify=False)


def test_a_metric_steers_the_precision():
    feeds = samples(CHAIN, 8, seed=5)
    expected = np.array([result["y"] for result in run_onnx(CHAIN, feeds)])

    def closeness(predict):
        return -np.abs(np.array([result["y"] for result in predict(feeds)]) - expected).max()

    assert set(precisions(build(CHAIN, metric=closeness, max_drop=10, no_verify=False), "Conv")) == {"int8"}
    assert fidelity(CHAIN, build(CHAIN, metric=closeness, max_drop=1e-4, no_verify=False).data) > 60


def test_o3_is_no_worse_than_o2_and_says_what_it_kept():
    usual, searched = (build(SWAMPED, opt_level=level) for level in (2, 3))
    assert fidelity(SWAMPED, searched.data) >= fidelity(SWAMPED, usual.data) - 0.5
    assert any("the search kept" in note for note in searched.report["notes"])


@pytest.mark.parametrize(("step", "kept"), [(1, "kept rounding weighted by sensitivity"), (-1, "kept nothing")])
def test_o3_keeps_a_variant_only_if_the_metric_gains(step, kept):
    scores = {}

    def metric(predict):  # each new file is better, or each worse, than the one before
        (answer,) = predict(samples(CHAIN, 1))
        return scores.setdefault(b"".join(each.tobytes() for each in answer.values()), step * len(scores))

    searched = build(CHAIN, opt_level=3, metric=metric, max_drop=100, no_verify=False)
    (note,) = (note for note in searched.report["notes"] if note.startswith("the search kept"))
    assert kept in note.replace("wider equalization, ", "") and fidelity(CHAIN, searched.data) > 30
    usual = build(CHAIN, metric=lambda predict: 0, max_drop=100, no_verify=False)
    assert (fidelity(CHAIN, searched.data) == fidelity(CHAIN, usual.data)) == (step < 0)


def test_small_probabilities_escape_the_fixed_scale_of_softmax():
    source = model("g (float[1,16] x) => (float[1,300] y) { t = MatMul(x, w)  y = Softmax(t) }", w=(16, 300))
    assert fidelity(source, build(source, opt_level=1).data) < 15 < 30 < fidelity(source, build(source).data)


def test_the_estimate_counts_errors_that_add_up_over_a_flat_image():
    source = model(
        "g (float[1,16,24,24] x) => (float[1,16,1,1] y) { c = Conv(x, w)  y = GlobalAveragePool(c) }", w=(16, 16, 1, 1)
    )
    flat = [{"x": np.tile(sample["x"][..., :1, :1], (24, 24))} for sample in samples(source, 32)]
    graph, _ = run_until("widen-sparse-ranges", source, calibration=flat)
    estimate = -10 * np.log10(sum(node_noise(graph).values()))
    data = build(source, passes=["check"], calibration=flat, eval=flat).data
    assert fidelity(source, data, flat) == pytest.approx(estimate, abs=4)


def test_float_ops_are_counted_as_the_source_has_them():
    source = model("g (float[1,4,8,8] x) => (float[1,4,6,6] y) { y = Conv(x, w) }", w=(4, 4, 3, 3))
    assert any("remain (1 Conv)" in note for note in build(source, keep_float="y").report["notes"])
