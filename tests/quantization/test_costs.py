import pytest

from qcompiler.ir import Precision
from qcompiler.quantization.costs import graph_cost, node_cost
from tests.models import model
from tests.passes.harness import run_until


def cost(body, target):
    source = model(f"g (float[1,16,128,128] x) => (float[1,16,128,128] y) {{ {body} }}", k=0.5, row=(128,))
    return graph_cost(*run_until("plan-by-rule", source, target=target))


def test_a_chain_on_one_tensor_is_one_lookup_only_where_the_target_says_so():
    one, chain, broadcast = "y = Sigmoid(x)", *(f"m = Mul(x, {c})  s = Sigmoid(m)  y = Mul(x, s)" for c in ("k", "row"))
    assert cost(chain, "tflite-int8") < 1.1 * cost(one, "tflite-int8") < cost(broadcast, "tflite-int8") / 3
    assert cost(chain, "onnx-qdq") > 2.5 * cost(one, "onnx-qdq")


@pytest.mark.parametrize(("groups", "least", "most"), [(1, 3, 5), (64, 0.9, 1.3)])
def test_float_costs_far_more_than_int8_in_a_dense_layer_but_not_in_a_depthwise_one(groups, least, most):
    body = f"g (float[1,64,32,32] x) => (float[1,64,30,30] y) {{ y = Conv<group={groups}>(x, w) }}"
    graph, context = run_until("plan-by-rule", model(body, w=(64, 64 // groups, 3, 3)), target="tflite-int8")
    in_float, in_int8 = (node_cost(graph.nodes[0], each, context) for each in (Precision.FLOAT, Precision.INT8))
    assert least < in_float / in_int8 < most
