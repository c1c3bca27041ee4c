from tests.models import build, model


def test_an_op_between_float_nodes_stays_in_float():
    source = model("g (float[4,8] x) => (float[4,8] y) { a = MatMul(x, w)  t = Tanh(a)  y = MatMul(t, w) }", w=(8, 8))
    nodes = build(source, opt_level=0, keep_float="op:MatMul").report["nodes"]
    assert [node["precision"] for node in nodes if node["op"] == "Tanh"] == ["float"]
