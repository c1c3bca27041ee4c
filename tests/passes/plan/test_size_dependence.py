"""A file that is calibrated at one size is right at others."""

from dataclasses import replace

import numpy as np
import pytest

import qcompiler
from qcompiler.backends.tflite import targets
from tests.models import build, fidelity, model, samples

LENGTH = "shape = Shape(x)  count = Gather(shape, one)  length = Cast<to=1>(count)"
CONSTANTS = {"w": (8, 8), "v": (8, 4), "one": 1, "zero": 0, "axis": [1], "last": [-1], "floor": 1.0, "ceiling": 512.0}


def sequence(middle):
    text = f"g (float[1,T,8] x) => (y) {{ a = MatMul(x, w)  r = Relu(a)  {middle}  y = MatMul(z, v) }}"
    return model(text, **CONSTANTS)


def products(result):
    return [node["precision"] for node in result.report["nodes"] if node["op"] == "MatMul"]


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
@pytest.mark.parametrize(
    "middle",
    [
        "z = ReduceSum(r, axis)",
        "z = ReduceL2(r, axis)",
        "z = ReduceMean(a, axis)",
        "z = CumSum(r, one)",
        f"{LENGTH}  z = Mul(r, length)",
        f"{LENGTH}  z = Div(r, length)",
        f"{LENGTH}  most = Clip(length, floor, ceiling)  z = Mul(r, most)",
        f"{LENGTH}  s = ReduceSum(r, axis)  z = Div(s, length)",
        f"{LENGTH}  at = Range(zero, count, one)  f = Cast<to=1>(at)  ramp = Unsqueeze(f, last)  z = Add(r, ramp)",
        "t = Transpose<perm=[0,2,1]>(r)  z = MatMul(t, r)",
        "p = Softmax<axis=1>(a)  m = Mul(p, r)  z = ReduceSum(m, axis)",
    ],
)
def test_a_value_that_follows_the_length_is_right_at_other_lengths(middle, target):
    proto = sequence(middle)
    result = build(proto, target, opt_level=1, calibration=samples(proto, 32, T=24))
    assert products(result)[0] in ("int8", "uint8")
    for length in (6, 300):
        assert fidelity(proto, result.data, samples(proto, 8, seed=2, T=length)) > 20


def test_a_mean_that_rejoins_the_sequence_takes_a_scale_again():
    proto = sequence(f"{LENGTH}  s = ReduceSum(r, axis)  mean = Div(s, length)  z = Sub(r, mean)")
    assert products(build(proto, opt_level=1, calibration=samples(proto, 32, T=24))) == ["int8", "int8"]


@pytest.mark.parametrize("pool", ["kernel_shape=[2,2], ceil_mode=1", "kernel_shape=[3,3], pads=[1,1,0,0]"])
def test_partial_windows_of_an_average_are_right_at_odd_and_even_sizes(pool):
    proto = model(
        f"g (float[1,2,H,W] x) => (y) {{ c = Conv(x, w)  p = AveragePool<{pool}, strides=[2,2]>(c)  y = Conv(p, w) }}",
        w=(2, 2, 1, 1),
    )
    result = build(proto, calibration=samples(proto, 32, H=8, W=8), no_verify=False)
    assert fidelity(proto, result.data, samples(proto, 8, seed=2, H=7, W=9)) > 25
    assert [node["precision"] for node in result.report["nodes"] if node["op"] == "Conv"] == ["int8", "int8"]


def test_a_dynamic_batch_alone_keeps_nothing_in_float():
    proto = model(
        """g (float[N,3,8] x) => (y) {
            shape = Shape<end=1>(x)  sizes = Concat<axis=0>(shape, rest)  tokens = Expand(token, sizes)
            all = Concat<axis=1>(tokens, x)  s = ReduceSum(all, axis)  y = MatMul(s, v)
        }""",
        rest=[1, 8],
        token=(1, 1, 8),
        **CONSTANTS,
    )
    assert products(build(proto, opt_level=1)) == ["int8"]


@pytest.mark.parametrize("flag", [{"integer_only": True}, {"io": "int8"}])
def test_what_must_be_integers_is_refused_with_the_cure(flag):
    proto = sequence("z = ReduceSum(r, axis)")
    with pytest.raises(qcompiler.CompileError, match="--shape"):
        build(proto, **flag)


GROWING_TABLE = model(
    """g (float[1,T,8] x) => (y) {
        count = Shape<start=1, end=2>(x)  rows = Slice(table, start, count)  z = Add(x, rows)  y = MatMul(z, v)
    }""",
    table=np.where(np.arange(64)[:, None] < 8, 0, 50) * np.ones(8),
    start=[0],
    v=(8, 4),
)


def test_rows_of_a_table_that_calibration_never_read_are_right():
    data = build(GROWING_TABLE, opt_level=1, calibration=samples(GROWING_TABLE, 32, T=8)).data
    assert fidelity(GROWING_TABLE, data, samples(GROWING_TABLE, 4, T=40)) > 25


def test_a_second_size_shows_what_the_rules_miss(monkeypatch):
    unaware = [step for step in targets.INT8.passes if step.name != "avoid-dynamic-sizes"]
    monkeypatch.setattr(targets, "INT8", replace(targets.INT8, passes=unaware))
    options = {"calibration": samples(GROWING_TABLE, 32, T=8), "no_verify": False}
    with pytest.raises(qcompiler.CompileError, match="at other dynamic sizes"):
        build(GROWING_TABLE, opt_level=1, **options)
    assert fidelity(GROWING_TABLE, build(GROWING_TABLE, **options).data, samples(GROWING_TABLE, 4, T=40)) > 25
