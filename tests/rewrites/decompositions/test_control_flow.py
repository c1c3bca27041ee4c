import numpy as np
import pytest

import qcompiler
from tests.models import build, codes, fidelity, fused_ops, model, samples
from tests.rewrites.decompositions.agreement import agrees

BRANCHES = """g (float[N,8] x, bool c) => (float[] y) {
    r = Relu(x)
    y = If(c) <
        then_branch = yes () => (float[] a) { a = MatMul(r, w) },
        else_branch = no () => (float[] b) { b = Add(r, x) }
    >
}"""


def looping(limit, go_on, inputs="", shape="2,8", width=8):
    return model(
        f"""g (float[{shape}] x{inputs}) => (float[] last, float[] all) {{
            last, all = Loop({limit}, yes, x)
            <body = step (int64 i, bool go, float[] s) => (bool on, float[] t, float[] o) {{
                p = MatMul(s, w)
                t = Tanh(p)
                o = Add(t, x)
                {go_on}
            }}>
        }}""",
        w=(width, width),
        yes=True,
        three=3,
        hundred=100,
        many=10_000,
    )


def test_if_on_data():
    proto = model(BRANCHES, w=(8, 8))
    assert "IF" in codes(agrees(proto, samples(proto, 4, N=1) + samples(proto, 4, N=3)))


def test_if_computes_both_branches_where_floats_are_forbidden():
    proto = model(BRANCHES, w=(8, 8))
    data = build(proto, integer_only=True, dim={"N": 2}).data
    assert "IF" not in codes(data)
    assert fidelity(proto, data) > 25


@pytest.mark.parametrize(("limit", "go_on"), [("three", "on = Identity(go)"), ('""', "on = Less(i, three)")])
def test_a_known_number_of_steps_is_unrolled(limit, go_on):
    assert "WHILE" not in codes(agrees(looping(limit, go_on)))


def test_the_weights_of_an_unrolled_loop_are_quantized_for_onnx():
    ops = fused_ops(build(looping("three", "on = Identity(go)"), "onnx-qdq").data)
    assert not {"Loop", "Gemm", "MatMul"} & set(ops)


@pytest.mark.parametrize(
    ("limit", "go_on"), [("n", "on = Identity(go)"), ('""', "on = Less(i, n)"), ("three", "on = Less(i, n)")]
)
def test_steps_that_depend_on_data(limit, go_on):
    proto = looping(limit, go_on, ", int64 n", "N,8")
    feeds = [samples(proto, 1, N=batch)[0] | {"n": np.array(n)} for batch, n in ((2, 5), (1, 1), (3, 2))]
    assert "WHILE" in codes(agrees(proto, feeds))


def test_a_long_loop_is_not_unrolled():
    proto = looping("many", "on = Identity(go)", shape="1,8")
    assert "WHILE" in codes(agrees(proto, samples(proto, 1)))


def test_an_endless_loop_is_refused():
    with pytest.raises(qcompiler.CompileError, match="does not end"):
        build(looping('""', "on = Identity(go)"), "tflite-fp32")


@pytest.mark.parametrize("steps", ["5", "T"])
def test_scan_backward_along_another_axis(steps):
    agrees(
        model(f"""g (float[3] s, float[3,{steps}] x) => (float[] last, float[] all) {{
            last, all = Scan(s, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                scan_output_axes=[-1], body = step (float[3] a, float[3] b) => (float[3] c, float[3] d) {{
                    c = Add(a, b)
                    d = Mul(c, b)
                }}>
        }}""")
    )


def test_large_weights_are_not_repeated():
    proto = looping("hundred", "on = Identity(go)", shape="1,128", width=128)
    assert len(build(proto).data) < 2 * 128 * 128
