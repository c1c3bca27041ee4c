from dataclasses import replace

import numpy as np
import pytest

from qcompiler import CompileError
from qcompiler.backend import Stage, graph_pass, rewrite, table_of
from tests.models import model, run_onnx, samples, worst_sqnr
from tests.passes.harness import graph_fidelity
from tests.targets import compiled, device, kernels, lowered, simulated


def around(nodes, opset=21):
    text = f"g (float[1,4,6,6] x) => (float[] y) {{ a = Conv(x, w)  {nodes}  y = Conv(h, w) }}"
    return model(text, opset, w=(4, 4, 1, 1), gain=1.702)


def blur(b, node):
    return b.Mul(b.AveragePool(node.inputs[0], kernel_shape=[2, 3]), node.attr("gain"))


CUSTOM = around("h = acme.Blur <gain = 1.702> (a)")
SPELLED_OUT = around("p = AveragePool <kernel_shape = [2, 3]> (a)  h = Mul(p, gain)")


def blurring(extra=(), **row):
    return device("Conv Transpose acme.Blur", extra, **{"acme.Blur": {"definition": blur} | row})


@pytest.mark.parametrize(
    ("nodes", "opset", "op"),
    [
        ("h = Swish(a)", 24, "Swish"),
        ("s = Sigmoid(a)  h = Mul(a, s)", 21, "Swish"),
        ("g = Mul(a, gain)  s = Sigmoid(g)  h = Mul(s, a)", 21, "Swish"),
        ("h = Mish(a)", 22, "Mish"),
        ("h = Attention(a, a, a)", 23, "Attention"),
        ("h = com.microsoft.QuickGelu(a)", 21, "com.microsoft.QuickGelu"),
    ],
)
def test_an_op_with_a_row_stays_whole(nodes, opset, op):
    proto = around(nodes, opset)
    graph = lowered(proto, device(f"Conv {op}"), passes=["recognize-activations"])
    assert kernels(graph) == ["Conv", op, "Conv"]
    assert graph_fidelity(proto, graph) > 25


def test_an_op_that_stays_whole_has_a_table_too():
    node = lowered(around("h = Swish <alpha = 2.0> (a)", 24), device("Conv Swish")).nodes[2]
    x = node.inputs[0].quant.dequantize(np.arange(-128, 128))
    np.testing.assert_array_equal(table_of(node), node.output.quant.quantize(x / (1 + np.exp(-2 * x))))


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_custom_op_is_shaped_and_calibrated_by_its_definition(channels_last):
    graph = lowered(CUSTOM, blurring(channels_last=channels_last))
    assert [op for op in kernels(graph) if op != "Transpose"] == ["Conv", "acme.Blur", "Conv"]
    assert graph.outputs[0].static_shape == (1, 4, 5, 4)
    expected = run_onnx(SPELLED_OUT, samples(CUSTOM, 2, seed=2))
    assert worst_sqnr(expected, [{"y": y} for y in simulated(CUSTOM, graph)]) > 28


def test_a_pass_can_fuse_ops_into_a_custom_one():
    def match(b, node):
        pool = node.inputs[0].made_by("AveragePool") if node.op == "Mul" else None
        return b.op("acme.Blur", pool.inputs, {"gain": node.inputs[1].scalar}) if pool else None

    fuse = graph_pass("fuse-blur", Stage.CANONICALIZE)(lambda graph, context: rewrite(graph, match))
    report = compiled(SPELLED_OUT, blurring([fuse]), opt_level=0, no_verify=False, verify_each=True).report
    assert "acme.Blur" in [node["op"] for node in report["nodes"]]
    assert report["outputs"][0]["sqnr_db"] > 28


def test_the_host_runs_the_definition_of_an_op_that_the_device_refuses():
    target = replace(blurring(objects=lambda node: "too wide"), host="onnx")
    assert kernels(lowered(CUSTOM, target)) == ["Conv", "AveragePool", "Mul", "Conv"]
    fallbacks = compiled(CUSTOM, target).report["device"]["fallbacks"]
    assert fallbacks == [{"name": "h", "op": "Blur", "reason": "too wide"}]


def test_a_custom_row_with_no_definition_says_what_it_lacks():
    with pytest.raises(CompileError, match=r"'h' \(Blur\): acme.Blur is no ONNX op, so its row needs a `definition`"):
        lowered(CUSTOM, device("Conv acme.Blur"))
