import numpy as np
import pytest

from qcompiler.backend import table_of
from tests.models import model
from tests.passes.harness import graph_fidelity
from tests.targets import device, kernels, lowered

TARGET = device("Table Conv Add Mul Relu Tanh", Conv={"fuses": ((0.0, np.inf),)})


def graph_of(nodes):
    return model(f"g (float[1,4,8,8] x) => (float[1,4,8,8] y) {{ {nodes} }}", half=0.5, w=(4, 4, 1, 1), c=(4, 1, 1))


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("s = Sigmoid(x)  y = Mul(x, s)", "Table"),
        ("s = Softplus(x)  t = Tanh(s)  m = Mul(t, x)  y = Add(m, half)", "Table"),
        ("g = Greater(x, half)  n = Neg(x)  y = Where(g, x, n)", "Table"),
        ("y = Mish(x)", "Table"),
        ("y = Tanh(x)", "Tanh"),
        ("s = Sigmoid(x)  m = Mul(s, c)  y = Abs(m)", "Table Mul Table"),
        ("s = Sigmoid(x)  a = Conv(s, w)  m = Mul(x, s)  y = Add(a, m)", "Table Conv Mul Add"),
        ("a = Conv(x, w)  r = Relu(a)  h = Mul(r, half)  y = Sqrt(h)", "Conv Relu Table"),
    ],
)
def test_a_chain_on_one_tensor_becomes_one_table(nodes, expected):
    graph = lowered(graph_of(nodes), TARGET, "legalize")
    assert kernels(graph) == expected.split()
    assert graph_fidelity(graph_of(nodes), graph) > 110


def test_no_table_is_made_that_its_row_refuses():
    target = device("Table Sigmoid Mul", Table={"objects": lambda node: "too many elements"})
    assert kernels(lowered(graph_of("s = Sigmoid(x)  y = Mul(x, s)"), target)) == ["Sigmoid", "Mul"]


def test_the_table_has_the_nearest_code_for_every_code():
    graph = lowered(graph_of("s = Sigmoid(x)  y = Mul(x, s)"), TARGET)
    (node,) = (node for node in graph.nodes if node.op == "Table")
    x = node.inputs[0].quant.dequantize(np.arange(-128, 128))
    np.testing.assert_array_equal(table_of(node), node.output.quant.quantize(x / (1 + np.exp(-x))))
    assert {origin.name for origin in node.origins} == {"s", "y"}


def test_a_quantized_source_still_clips_inside_the_chain():
    nodes = "n = Neg(x)  q = QuantizeLinear(n, step, zero)  d = DequantizeLinear(q, step, zero)  y = Exp(d)"
    proto = model(f"g (float[64] x) => (float[64] y) {{ {nodes} }}", step=0.004, zero=np.uint8(0))
    graph = lowered(proto, TARGET, "legalize")
    assert kernels(graph) == ["Table"]
    assert graph_fidelity(proto, graph) > 110
