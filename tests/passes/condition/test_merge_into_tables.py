import pytest

from tests.models import model
from tests.passes.harness import graph_fidelity
from tests.targets import device, kernels, lowered

TARGET = device("Table Sigmoid Mul Add")


def graph_of(nodes):
    return model(f"g (float[256] x, float[256] z) => (float[256] y) {{ {nodes} }}", half=0.5)


def test_a_chain_of_kernels_stays_open_to_conditioning_and_then_becomes_a_table():
    proto = graph_of("s = Sigmoid(x)  m = Mul(x, s)  y = Add(m, z)")
    assert kernels(lowered(proto, TARGET, "calibrate")) == ["Sigmoid", "Mul", "Add"]
    graph = lowered(proto, TARGET)
    assert kernels(graph) == ["Table", "Add"]
    assert graph_fidelity(proto, graph) > 30


@pytest.mark.parametrize("op", ["Gelu", "HardSwish"])
def test_an_op_with_no_row_is_one_table_and_not_its_parts(op):
    assert kernels(lowered(graph_of(f"g = {op}(x)  y = Add(g, z)"), TARGET)) == ["Table", "Add"]
