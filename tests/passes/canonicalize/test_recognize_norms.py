import pytest

from tests.models import model
from tests.passes.harness import check, run_until

CENTRE = "m = ReduceMean(x, axes) d = Sub(x, m)"
DEVIATION = "q = Pow(d, two) v = ReduceMean(q, axes) e = Add(v, eps) s = Sqrt(e)"
ROOT_MEAN_SQUARE = "q = Mul(x, x) v = ReduceMean(q, axes) e = Add(v, eps) s = Sqrt(e)"


def spelled(body, axis=-1, weights=(8,)):
    text = f"g (float[2,8,8] x) => (float[2,8,8] y) {{ {body} }}"
    return model(text, axes=[axis], other=[0], two=2.0, one=1.0, eps=1e-3, w=weights, b=weights)


@pytest.mark.parametrize(
    ("after", "body"),
    [
        ("LayerNormalization(x, c, c)", f"{CENTRE} {DEVIATION} n = Div(d, s) k = Mul(n, w) y = Add(k, b)"),
        ("LayerNormalization(x, c)", f"{CENTRE} {DEVIATION} y = Div(d, s)"),
        (
            "LayerNormalization(x, c, c)",
            f"{CENTRE} {DEVIATION} r = Reciprocal(s) k = Mul(r, w) l = Mul(x, k) h = Mul(m, k) o = Sub(b, h)"
            " y = Add(l, o)",
        ),
        ("RMSNormalization(x, c)", f"{ROOT_MEAN_SQUARE} r = Reciprocal(s) n = Mul(x, r) y = Mul(w, n)"),
        ("RMSNormalization(x, c)", f"{ROOT_MEAN_SQUARE} r = Div(one, s) y = Mul(r, x)"),
    ],
)
def test_each_spelling_becomes_one_op(after, body):
    check("recognize-norms", spelled(body), f"y = {after}")


def test_a_norm_over_channels_is_transposed():
    proto = spelled(f"{CENTRE} {DEVIATION} n = Div(d, s) k = Mul(n, w) y = Add(k, b)", axis=1, weights=(8, 1))
    check("recognize-norms", proto, "t0 = Transpose(x)\nt1 = LayerNormalization(t0, c, c)\ny = Transpose(t1)")


@pytest.mark.parametrize(
    "body",
    [
        f"{CENTRE} {DEVIATION} y = Div(x, s)",
        f"{CENTRE} {DEVIATION} y = Mul(d, s)",
        f"m = ReduceMean(x, other) d = Sub(x, m) {DEVIATION} y = Div(d, s)",
    ],
)
def test_lookalikes_are_not_layer_norms(body):
    graph, _ = run_until("recognize-norms", spelled(body))
    assert "LayerNormalization" not in [node.op for node in graph.nodes]
