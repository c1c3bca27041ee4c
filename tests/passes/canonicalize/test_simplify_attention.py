import numpy as np
import pytest

from tests.models import model
from tests.passes.harness import check, run_until

LOWEST = np.finfo(np.float32).min
CAUSAL = np.where(np.tri(4), 0, -np.inf)


@pytest.mark.parametrize(
    ("mask", "stays"),
    [
        ("m = Where(keep, zero, lowest)", False),
        ("m = Identity(causal)", False),
        ("m = Where(keep, zero, never)", True),
        ("m = Identity(blind)", True),
        ("h = Where(keep, zero, lowest) m = Add(h, h)", True),
        ("m = Identity(x)", True),
    ],
)
def test_a_guard_stays_only_if_a_row_can_be_all_minus_infinity(mask, stays):
    proto = model(
        f"""g (float[4,4] x, bool[4,4] keep) => (float[4,4] y) {{
            {mask} s = MatMul(x, x) t = Add(s, m) p = Softmax(t) n = IsNaN(p) y = Where(n, zero, p)
        }}""",
        **{"zero": 0.0, "lowest": LOWEST, "never": -np.inf, "causal": CAUSAL, "blind": CAUSAL[:, :1] - np.inf},
    )
    graph, _ = run_until("simplify-attention", proto)
    assert ("IsNaN" in [node.op for node in graph.nodes]) == stays


def scaled(body):
    return model(
        f"g (float[4,4] x) => (float[4,4] y) {{ q = MatMul(x, w) {body} d = Div(s, c) y = Relu(d) }}", w=(4, 4), c=3.0
    )


def test_the_scale_moves_into_the_weights():
    check("simplify-attention", scaled("s = MatMul(q, x)"), "t0 = Linear(x, c, c)\nt1 = MatMul(t0, x)\ny = Relu(t1)")


def test_not_into_weights_that_count_twice():
    after = "t0 = Linear(x, c)\nt1 = MatMul(t0, t0)\nt2 = Div(t1, c)\ny = Relu(t2)"
    check("simplify-attention", scaled("s = MatMul(q, q)"), after)
