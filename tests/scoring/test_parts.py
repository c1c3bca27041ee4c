"""The verdict must not flatter."""

import numpy as np
import pytest

from qcompiler.frontends.load import read_source, to_graph
from qcompiler.options.table import Options
from qcompiler.scoring.parts import describe
from qcompiler.scoring.probes import probes
from qcompiler.scoring.sqnr import EXACT_DB, Tally
from tests.models import build, model, samples

JOINED = "boxes = Mul(x, k)  scores = Sigmoid(x)  both = Concat <axis = 1> (boxes, scores)"


def graph_of(body, shape="1, 4, 6", **constants):
    proto = model(f"g (float[{shape}] x) => (y) {{ {body} }}", **constants)
    return to_graph(read_source(proto, Options()), Options())[0]


def tally(graph, expected, actual):
    counted = Tally(describe(graph.outputs[0]))
    counted.add(np.asarray(expected, np.float32), np.asarray(actual, np.float32))
    return counted


def scores(counted):
    return {part.tensors: part.sqnr_db for part in counted.parts()}


@pytest.mark.parametrize(
    ("tail", "arrange"),
    [
        ("y = Identity(both)", lambda both: both),
        ("y = Transpose <perm = [0, 2, 1]> (both)", lambda both: both.transpose(0, 2, 1)),
        ("y = Flatten(both)", lambda both: both.reshape(1, -1)),
    ],
)
def test_zeroed_scores_are_not_hidden_by_large_boxes(tail, arrange):
    boxes, ones = np.full((1, 4, 6), 500), np.ones((1, 4, 6))
    expected, actual = (arrange(np.concatenate([boxes, part], 1)) for part in (ones, 0 * ones))
    assert scores(tally(graph_of(f"{JOINED} {tail}", k=500.0), expected, actual)) == {
        ("boxes",): EXACT_DB,
        ("scores",): 0,
    }


def test_like_parts_are_scored_together():
    graph, ones = graph_of("a = Relu(x)  b = Relu(x)  y = Concat <axis = 1> (a, b)"), np.ones((1, 8, 6))
    assert scores(tally(graph, ones, 1.1 * ones)) == {("a", "b"): pytest.approx(20, abs=0.01)}


def test_logits_are_centred_and_get_a_top_1_agreement():
    graph, logits = graph_of("y = MatMul(x, w)", w=(6, 2)), np.array([[[1, -1]] * 4])
    level = np.array([100, -100, 50, -50])[:, None]  # it is the same for a row's classes, and decides nothing
    assert scores(tally(graph, logits + level, level + 0 * logits)) == {("y",): pytest.approx(0)}
    flipped = tally(graph, logits + 100, logits * np.array([1, 1, 1, -1])[:, None] + 100)
    assert (scores(flipped), flipped.agreeing, flipped.rows) == ({("y",): 0}, 3, 4)


@pytest.mark.parametrize(
    ("expected", "actual", "decibels"),
    [
        ([1, np.nan, -np.inf], [1, np.inf, -np.inf], EXACT_DB),
        ([1, 2], [1, np.nan], -EXACT_DB),
        ([1, np.inf], [1, 2], -EXACT_DB),
        ([0, 0], [0, 0], EXACT_DB),
        ([0, 0], [0, 1], -EXACT_DB),
        ([1, 2], [1], -EXACT_DB),
    ],
)
def test_odd_values_have_a_finite_score(expected, actual, decibels):
    assert scores(tally(graph_of("y = Relu(x)", shape="N"), expected, actual)) == {("y",): decibels}


@pytest.mark.parametrize(
    ("body", "entering"),
    [
        ("s = Sigmoid(x)  y = ArgMax(s)", ["s"]),
        ("s = Sigmoid(x)  t = Tanh(x)  v, i = TopK(s, k)  y = GatherElements <axis = 2> (t, i)", ["t", "s"]),
        ("s = Sigmoid(x)  y = Tanh(s)", None),
    ],
)
def test_probes_are_what_enters_a_selection(body, entering):
    found = probes(graph_of(body, k=[2]), {"s", "t"}).get("y")
    assert (found and [tensor.name for tensor in found]) == entering


def test_a_selected_output_is_scored_before_its_rows_are_and_no_probe_ships():
    text = "g (float[1, 64] x) => (int64[1, 32] i) { s = MatMul(x, w)  v, i = TopK(s, k) }"
    proto = model(text, w=(64, 64), k=[32])
    report = build(proto, "onnx-qdq", eval=samples(proto), no_verify=False).report
    (output,) = report["outputs"]
    assert (output["name"], output["scored_before_selection"], output["parts"][0]["tensors"]) == ("i", True, ["s"])
    assert output["sqnr_db"] > 25
    assert [tensor["name"] for tensor in report["interface"]["outputs"]] == ["i"]


def test_a_source_that_rejects_synthetic_inputs_is_only_loaded():
    proto = model("g (float[6] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    result = build(proto, "onnx", calibration=None, no_verify=False)
    assert "only loading was checked" in result.warnings[0]
    assert (result.report["verified"], result.report["outputs"][0]["sqnr_db"]) == (False, None)
