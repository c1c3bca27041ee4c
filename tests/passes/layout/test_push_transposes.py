import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import build, codes, fidelity, model
from tests.passes.harness import check, graph_fidelity, run_until

# Every axis has one size, so that a wrong order has the right shape.
CUBE = "g (float[1,4,4,4] x, float[4,4] plane) => (float[1,4,4,4] y)"
CONSTANTS = {"w": (4, 4, 1, 1), "row": (4,), "one": [1], "zero": [0], "two": [2], "pads": [0, 1, 0, 0, 0, 1, 0, 0]}


@pytest.mark.parametrize(
    "between",
    [
        "u = Sigmoid(t)",
        "u = Mul(row, t)",
        "m = ReduceMean(t, one)  u = Sub(t, m)",
        "a, b = Split<axis=1, num_outputs=2>(t)  u = Concat<axis=1>(b, a)",
        "s = Slice(t, zero, two, one)  u = Pad(s, pads)",
        "u = Softmax<axis=1>(t)",
    ],
)
def test_no_transpose_stays_between_two_convolutions(between):
    source = model(f"{CUBE} {{ t = Conv(x, w)  {between}  y = Conv(u, w) }}", **CONSTANTS)
    data = build(source, "tflite-fp32").data
    assert codes(data).count("TRANSPOSE") == 2 and fidelity(source, data) > 100


def test_a_lower_rank_operand_follows_the_layout():
    source = model(f"{CUBE} {{ t = Conv(x, w)  u = Sub(plane, t)  y = Conv(u, w) }}", **CONSTANTS)
    data = build(source, "tflite-fp32").data
    assert codes(data).count("TRANSPOSE") == 2 and fidelity(source, data) > 100


def test_a_classifier_keeps_only_the_transpose_of_its_input():
    source = model(
        """g (float[1,3,8,8] x) => (float[1,5] y) {
            t = Conv(x, w)  p = GlobalAveragePool(t)  f = Flatten(p)  y = MatMul(f, v)
        }""",
        w=(4, 3, 3, 3),
        v=(4, 5),
    )
    assert codes(build(source).data).count("TRANSPOSE") == 1
    assert "TRANSPOSE" not in codes(build(source, channels_last=True).data)


def test_transposes_cancel_through_a_reshape_that_keeps_axes_together():
    source = model(
        """g (float[2,3,4] x) => (float[6,4] y) {
            t = Transpose<perm=[2,0,1]>(x)  r = Reshape(t, sizes)  e = Exp(r)  y = Transpose<perm=[1,0]>(e)
        }""",
        sizes=[4, 6],
    )
    check("cancel-transposes", source, "t0 = Reshape(x, c) \n y = Exp(t0)")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.permutations(range(4)), st.permutations(range(4)), st.sampled_from([[2, 2, 1, 6], [4, 1, 3, 2], [1, 6, 2, 2]])
)
def test_any_transposes_around_a_reshape_keep_their_meaning(first, second, sizes):
    source = model(
        f"""g (float[2,3,1,4] x) => (float[A,B,C,D] y) {{
            t = Transpose<perm={first}>(x)  r = Reshape(t, sizes)  y = Transpose<perm={second}>(r)
        }}""",
        sizes=sizes,
    )
    assert graph_fidelity(source, run_until("cancel-transposes", source)[0]) == 150
