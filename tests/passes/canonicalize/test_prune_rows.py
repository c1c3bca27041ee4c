import pytest

from tests.models import model
from tests.passes.harness import graph_fidelity, run_until

LAYER = """
    q = MatMul(x, w) k = MatMul(x, u)
    qh = Reshape(q, heads) kh = Reshape(k, heads)
    qt = Transpose<perm=[0,2,1,3]>(qh) kt = Transpose<perm=[0,2,3,1]>(kh) vt = Transpose<perm=[0,2,1,3]>(kh)
    s = MatMul(qt, kt) m = Add(s, mask) p = Softmax(m) a = MatMul(p, vt)
    at = Transpose<perm=[0,2,1,3]>(a) j = Reshape(at, joined) r = Add(j, x)
    n = LayerNormalization(r, scale) z = MatMul(n, w)
"""


def rows_of_each_linear(tail, batch="2", outputs="float[] y"):
    constants = {"heads": [-1, 6, 2, 4], "joined": [-1, 6, 8], "first": 0, "last": [-1], "end": [99], "one": [1]}
    text = f"g (float[{batch},6,8] x) => ({outputs}) {{ {LAYER} {tail} }}"
    proto = model(text, w=(8, 8), u=(8, 8), mask=(6, 6), scale=(8,), **constants)
    graph, _ = run_until("prune-rows", proto)
    assert graph_fidelity(proto, graph) > 90
    return [node.output.dims[1] for node in graph.nodes if node.op == "Linear"]


@pytest.mark.parametrize("batch", ["2", "N"])
@pytest.mark.parametrize("tail", ["y = Gather<axis=1>(z, first)", "y = Slice(z, last, end, one)"])
def test_only_keys_and_values_need_every_token(tail, batch):
    assert rows_of_each_linear(tail, batch) == [1, 6, 1]


def test_it_stops_at_a_tensor_that_is_read_whole():
    assert rows_of_each_linear("y = Gather<axis=1>(z, first)", outputs="float[] y, float[] n") == [6, 6, 1]


def test_it_stops_at_an_op_that_mixes_rows():
    assert rows_of_each_linear("t = Softmax<axis=1>(z) y = Gather<axis=1>(t, first)") == [6, 6, 6]
