import numpy as np

from tests.models import build, fidelity, model

ATTENTION = model(
    """g (float[1,8,32] x) => (float[1,8,32] y) {
        n = LayerNormalization(x, gain)  queries = MatMul(n, q)  projected = MatMul(n, k)
        keys = Transpose<perm=[0,2,1]>(projected)  scores = MatMul(queries, keys)
        weights = Softmax(scores)  values = MatMul(n, v)  y = MatMul(weights, values)
    }""",
    gain=np.ones(32) / 2,
    q=(32, 32),
    k=(32, 32),
    v=(32, 32),
)


def test_a_transformer_leaves_static_int8():
    planned, static = (build(ATTENTION, passes=[name]) for name in ("plan-transformers", "check"))
    precisions = {node["name"]: node["precision"] for node in planned.report["nodes"]}
    assert (precisions["queries"], precisions["scores"]) == ("int8-dynamic", "float")
    assert fidelity(ATTENTION, planned.data) > fidelity(ATTENTION, static.data) + 4
