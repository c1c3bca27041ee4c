from qcompiler.passes.guard.costs import graph_cost
from tests.passes.harness import run_until
from tests.support import model


def cost(body, target):
    source = model(f"g (float[1,16,128,128] x) => (float[1,16,128,128] y) {{ {body} }}", k=0.5, row=(128,))
    return graph_cost(*run_until("plan-by-rule", source, target=target))


def test_a_chain_on_one_tensor_is_one_lookup_only_where_the_target_says_so():
    one, chain, broadcast = "y = Sigmoid(x)", *(f"m = Mul(x, {c})  s = Sigmoid(m)  y = Mul(x, s)" for c in ("k", "row"))
    assert cost(chain, "tflite-int8") < 1.1 * cost(one, "tflite-int8") < cost(broadcast, "tflite-int8") / 3
    assert cost(chain, "onnx-qdq") > 2.5 * cost(one, "onnx-qdq")
