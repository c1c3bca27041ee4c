import pytest

from tests.models import model
from tests.passes.harness import check, run_until

NUMBERS = {"half": 0.5, "one": 1.0, "zero": 0.0, "three": 3.0, "six": 6.0, "root": 2**0.5, "inverse": 0.5**0.5}
NUMBERS |= {"cubic": 0.044715, "slope": 0.7978845608, "rough": 1.41}
CUBIC = "p = Pow(x, three) c = Mul(p, cubic) s = Add(x, c) u = Mul(s, slope) t = Tanh(u) g = Add(t, one)"


def spelled(body):
    return model(f"g (float[4,16] x) => (float[4,16] y) {{ {body} }}", **NUMBERS)


@pytest.mark.parametrize(
    ("op", "body"),
    [
        ("Gelu", "u = Div(x, root) e = Erf(u) g = Add(e, one) m = Mul(x, g) y = Mul(m, half)"),
        ("Gelu", "u = Div(x, root) e = Erf(u) g = Add(e, one) m = Mul(half, g) y = Mul(x, m)"),
        ("Gelu", "u = Mul(x, inverse) e = Erf(u) g = Add(one, e) m = Mul(half, x) y = Mul(m, g)"),
        ("Gelu", f"{CUBIC} m = Mul(x, half) y = Mul(m, g)"),
        ("HardSwish", "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"),
        ("HardSwish", "g = HardSigmoid<alpha=0.16666667>(x) y = Mul(g, x)"),
        ("HardSigmoid", "a = Add(x, three) c = Clip(a, zero, six) y = Div(c, six)"),
    ],
)
def test_each_spelling_becomes_one_op(op, body):
    check("recognize-activations", spelled(body), f"y = {op}(x)")


def test_a_factor_that_is_left_over_stays():
    body = "u = Div(x, root) e = Erf(u) g = Add(e, one) y = Mul(x, g)"
    check("recognize-activations", spelled(body), "t0 = Gelu(x)\ny = Mul(t0, c)")


@pytest.mark.parametrize(
    "body",
    [
        "u = Div(x, rough) e = Erf(u) g = Add(e, one) m = Mul(x, g) y = Mul(m, half)",
        "u = Div(x, root) e = Erf(u) g = Add(e, half) m = Mul(x, g) y = Mul(m, half)",
        "g = HardSigmoid<alpha=0.2>(x) y = Mul(g, x)",
        "a = Add(x, one) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)",
    ],
)
def test_other_constants_are_another_function(body):
    graph, _ = run_until("recognize-activations", spelled(body))
    assert not {"Gelu", "HardSwish"} & {node.op for node in graph.nodes}
