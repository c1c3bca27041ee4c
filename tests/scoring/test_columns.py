"""An output is scored by what varies in it, and by each kind of column apart."""

import numpy as np
import pytest

from qcompiler.frontends.load import read_source, to_graph
from qcompiler.options.table import Options
from qcompiler.scoring.parts import describe
from qcompiler.scoring.sqnr import Tally
from tests.models import model

RNG = np.random.default_rng(0)


def scores(text, expected, actual, **constants):
    graph = to_graph(read_source(model(text, **constants), Options()), Options())[0]
    tally = Tally(describe(graph.outputs[0]))
    for wanted, got in zip(expected, actual, strict=True):
        tally.add(wanted[None], got[None])
    return {part.columns: part.sqnr_db for part in tally.parts()}


def noisy(values, amount):
    return (values + amount * RNG.standard_normal(values.shape)).astype(values.dtype)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.mark.parametrize("offset", [[1013, 1013], [1013, -40], [0, 5e4]])
def test_an_offset_is_not_signal(offset):
    expected = normal(400, 2) + np.float32(offset)
    found = scores("g (float[1,8] x) => (y) { y = MatMul(x, w) }", expected, noisy(expected, 1), w=(8, 2))
    assert min(found.values()) == pytest.approx(0, abs=1)


@pytest.mark.parametrize(
    ("text", "shape", "axis", "constants"),
    [
        ("(float[1,8] x) => (y) { y = MatMul(x, w) }", (3,), 0, {"w": (8, 3)}),
        ("(float[N,25,8] x) => (y) { t = MatMul(x, w)  y = Add(t, b) }", (25, 3), 1, {"w": (8, 3), "b": (3,)}),
        ("(float[1,2,6,6] x) => (y) { y = Conv(x, w) }", (3, 6, 6), 0, {"w": (3, 2, 1, 1)}),
        (
            "(float[1,2,6,6] x) => (y) { c = Conv(x, w)  t = Transpose<perm=[0,2,1,3]>(c)  y = Neg(t) }",
            (6, 3, 6),
            1,
            {"w": (3, 2, 1, 1)},
        ),
        (
            "(float[1,8] x) => (y) { t = MatMul(x, w)  s = Sigmoid(t)  y = Mul(s, k) }",
            (3,),
            0,
            {"w": (8, 3), "k": [1000.0, 1.0, 1000.0]},
        ),
    ],
)
def test_a_loud_column_does_not_hide_a_dead_one(text, shape, axis, constants):
    gains = np.expand_dims(np.float32([1000, 1, 1000]), [other for other in range(len(shape)) if other != axis])
    expected = normal(2000 // np.prod(shape[1:], dtype=int) + 50, *shape) * gains
    assert scores(f"g {text}", expected, noisy(expected, 1), **constants) == {
        (0, 2): pytest.approx(60, abs=1),
        (1,): pytest.approx(0, abs=1),
    }


def test_columns_are_followed_through_a_reshape_with_a_dynamic_batch():
    expected = (normal(200, 3, 25) * np.float32([1000, 1, 1000])[:, None]).reshape(200, 75)
    text = "g (float[N,2,5,5] x) => (y) { c = Conv(x, w)  y = Flatten(c) }"
    assert scores(text, expected, noisy(expected, 1), w=(3, 2, 1, 1))[1,] == pytest.approx(0, abs=1)


@pytest.mark.parametrize("op", ["Sigmoid", "Softmax", "Relu"])
def test_a_column_that_seldom_fires_is_scored_with_its_kind(op):
    expected = np.maximum(normal(50, 6) - np.float32([0, 0, 0, 1.5, 1.5, 0]), 0) * np.float32([1, 1, 1, 1e-3, 1e-5, 0])
    text = f"g (float[1,8] x) => (y) {{ t = MatMul(x, w)  y = {op}(t) }}"
    [(columns, decibels)] = scores(text, expected, noisy(expected, 0.01), w=(8, 6)).items()
    assert columns == () and decibels > 30


def test_in_a_wide_output_a_few_unused_columns_do_not_count_but_a_loud_one_hides_nothing():
    text, gains = "g (float[1,8] x) => (y) { y = MatMul(x, w) }", np.ones(100, np.float32)
    gains[:3] = 1e-3
    unused, swamped = normal(50, 100) * gains, normal(50, 100) / gains
    assert min(scores(text, unused, noisy(unused, 0.01), w=(8, 100)).values()) > 35
    assert min(scores(text, swamped, noisy(swamped, 1), w=(8, 100)).values()) < 1


def test_variation_in_the_last_digits_is_not_signal_unless_doubles_hold_it():
    text, ripple = "g (float[1,2] x) => (y) { y = Neg(x) }", RNG.uniform(-100, 100, (50, 2))
    flat = np.full((50, 2), 1.7e9, np.float32)
    assert scores(text, (1.7e9 + ripple).astype(np.float32), flat)[()] > 100
    assert scores(text, 1.7e9 + ripple, flat)[()] < 1


@pytest.mark.parametrize(
    "tail",
    [
        "y = Relu(x)",
        "a = Slice(x, zero, three, one)  b = Slice(x, three, six, one)  c = Concat<axis=1>(a, b)  y = Relu(c)",
        "t = MatMul(x, w)  r = Reshape(t, rows)  y = Relu(r)",
    ],
)
def test_a_quiet_column_that_often_fires_is_scored_apart(tail):
    expected = np.abs(normal(200, 6)) * np.float32([1000, 1000, 1000, 1, 1000, 1000])
    expected = expected.reshape(200, 2, 3) if "Reshape" in tail else expected
    constants = {"zero": [0], "one": [1], "three": [3], "six": [6], "rows": [1, 2, 3], "w": (6, 6)}
    assert scores(f"g (float[1,6] x) => (y) {{ {tail} }}", expected, noisy(expected, 1), **constants)[3,] < 0


@pytest.mark.parametrize("cut", ["boxes, y = Split<axis=2>(rows, sizes)", "y = Slice(rows, start, end, last)"])
def test_class_scores_taken_back_out_of_a_concat_are_still_of_one_kind(cut):
    text = f"""g (float[1,8,40] x) => (float[1,40,6] y) {{
        b = Conv(x, first)  c = Conv(x, second)  s = Sigmoid(c)
        joined = Concat<axis=1>(b, s)  rows = Transpose<perm=[0,2,1]>(joined)  {cut}
    }}"""
    constants = {"first": (4, 8, 1), "second": (6, 8, 1), "sizes": [4, 6], "start": [4], "end": [10], "last": [2]}
    expected = np.abs(normal(16, 40, 6)) * np.float32([0.3, 0.3, 0.3, 1e-4, 1e-4, 1e-4])
    (decibels,) = scores(text, expected, noisy(expected, 1e-3), **constants).values()
    assert decibels > 30
