from dataclasses import replace

import numpy as np
import pytest

from qcompiler import CompileError
from qcompiler.backend import Scheme
from tests.models import model
from tests.targets import device, kernels, lowered, simulated

OPS = "Conv ConvTranspose Linear MaxPool Resize ReduceMean Add Mul Relu Table Concat Reshape Softmax"
LAYERS = ("Conv", "ConvTranspose", "Linear")
CONSTANTS = {
    "w": (5, 3, 1, 1),
    "b": (5,),
    "deep": (5, 1, 3, 3),
    "last": (2, 5, 1, 1),
    "joined": (2, 10, 1, 1),
    "deep_joined": (10, 1, 1, 1),
    "grouped": (6, 5, 1, 1),
    "up": (5, 3, 2, 2),
    "gain": (5, 1, 1),
    "sizes": [1, 5, 8, 8],
    "axes": [2, 3],
    "flat": [1, 80],
    "dense": (80, 7),
    "head": (7, 3),
}
# The nodes after `a = Conv(x, w, b)`, and how many Pads and Slices they need, with the input's and the output's.
GRAPHS = {
    "carried": ("r = Relu(a)  p = MaxPool <kernel_shape = [2, 2]> (r)  t = Tanh(p)  y = Conv(t, last)", 1, 1),
    "residual": ("d = Conv <group = 5, pads = [1, 1, 1, 1]> (a, deep, b)  s = Add(a, d)  y = Conv(s, last)", 1, 1),
    "constant": ("m = Mul(a, gain)  y = Conv(m, last)", 1, 1),
    "gate": ("p = ReduceMean(a, axes)  m = Mul(a, p)  y = Conv(m, last)", 1, 1),
    "resized": ("r = Resize(a, , , sizes)  y = Conv(r, last)", 1, 1),
    "gaps": (
        "t = Tanh(a)  c = Concat <axis = 1> (a, t)  d = Conv <group = 10> (c, deep_joined)  y = Conv(d, joined)",
        1,
        1,
    ),
    "groups": ("t = Tanh(a)  c = Concat <axis = 1> (a, t)  y = Conv <group = 2> (c, grouped)", 2, 3),
    "transposed": ("y = ConvTranspose <strides = [2, 2]> (a, up)", 1, 1),
    "softmax": ("s = Softmax <axis = 1> (a)  y = Conv(s, last)", 2, 2),
    "linear": ("f = Reshape(a, flat)  h = MatMul(f, dense)  t = Tanh(h)  y = MatMul(t, head)", 1, 2),
}


def graph_of(name):
    return model(f"g (float[1,3,4,4] x) => (float[] y) {{ a = Conv(x, w, b)  {GRAPHS[name][0]} }}", **CONSTANTS)


def in_eights(ops, **fields):
    return device(ops, **{op: {"channel_multiple": 8} for op in LAYERS}, **fields)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("scheme", [Scheme(), Scheme(unsigned=True, unsigned_weights=True)], ids=["int8", "uint8"])
def test_padding_changes_no_code_and_is_carried_as_far_as_it_can_be(name, scheme):
    proto, target = graph_of(name), in_eights(f"{OPS} Pad Slice", scheme=scheme)
    graph, plain = lowered(proto, target), lowered(proto, device(OPS, scheme=scheme))
    layers = [node for node in graph.nodes if node.op in LAYERS]
    assert {tensor.dims[1] % 8 for node in layers for tensor in (node.inputs[0], node.output)} == {0}
    assert (kernels(graph).count("Pad"), kernels(graph).count("Slice")) == GRAPHS[name][1:]
    np.testing.assert_array_equal(simulated(proto, graph), simulated(proto, plain))


@pytest.mark.parametrize("name", ["carried", "groups"])
def test_the_host_pads_and_slices_for_a_device_that_cannot(name):
    proto, target = graph_of(name), in_eights(OPS)
    with pytest.raises(CompileError, match=r"channels of 'a' \(Conv\) cannot be padded: .* no int8 kernel for Pad"):
        lowered(proto, target)
    graph = lowered(proto, replace(target, host="onnx"))
    assert {bool(node.fallback) for node in graph.nodes if node.op in ("Pad", "Slice")} == {True}
    assert name != "carried" or [node.op for node in graph.nodes].count("Convert") == 2
    np.testing.assert_array_equal(simulated(proto, graph), simulated(proto, lowered(proto, device(OPS))))


@pytest.mark.parametrize("nodes", ["y = Concat <axis = 1> (x, x)", "y = Concat <axis = 2> (x, c)", "y = Add(x, row)"])
def test_any_channelwise_op_can_ask_for_a_multiple(nodes):
    proto = model(f"g (float[1,1,2,2] x, float[1,2,2] row) => (float[] y) {{ {nodes} }}", c=(1, 1, 3, 2))
    rows = {op: {"channel_multiple": 4} for op in ("Concat", "Add")}
    graph = lowered(proto, device("Add Concat Pad Slice", **rows))
    assert next(node for node in graph.nodes if node.op in rows).output.dims[1] % 4 == 0
    np.testing.assert_array_equal(simulated(proto, graph), simulated(proto, lowered(proto, device("Add Concat"))))
