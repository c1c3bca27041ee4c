import numpy as np
import onnx
import pytest

import qcompiler
from qcompiler.backends.qdq.targets import TENSORRT_FP16
from tests.models import build, model, run_onnx, samples, worst_sqnr

BLOCK = model(
    """g (float[1,6,16] x) => (float[1,6,16] y) {
        n = LayerNormalization(x, gain)
        q = MatMul(n, wq)  k = MatMul(n, wk)  v = MatMul(n, wv)
        keys = Transpose<perm=[0,2,1]>(k)  raw = MatMul(q, keys)  scores = Mul(raw, quarter)
        weights = Softmax(scores)  mixed = MatMul(weights, v)
        p = MatMul(mixed, wo)  out = Add(p, b)  y = Add(x, out)
    }""",
    opset=17,
    gain=np.ones(16),
    quarter=0.25,
    b=(16,),
    **dict.fromkeys(("wq", "wk", "wv", "wo"), (16, 16)),
)


def typed(data):
    onnx.checker.check_model(data, full_check=True)
    graph = onnx.shape_inference.infer_shapes(data).graph
    return graph, {info.name: info.type.tensor_type.elem_type for info in (*graph.value_info, *graph.output)}


def fidelity(source, data):
    feeds = samples(source, 8, seed=2)
    return worst_sqnr(run_onnx(source, feeds), run_onnx(data, feeds, fuse=False))


def test_only_the_linear_layers_of_a_transformer_get_pairs():
    result = build(BLOCK, "onnx-qdq-tensorrt")
    graph, _ = typed(result.data)
    paired = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    products = [[name in paired for name in node.input] for node in graph.node if node.op_type == "MatMul"]
    assert sorted(products) == [[False, False]] * 2 + [[True, True]] * 4
    assert fidelity(BLOCK, result.data) > 30
    assert not result.report["device"]["ran"] and "only simulated" in result.report["device"]["notes"][0]


def test_a_file_with_no_pair_gets_a_warning():
    assert any("Q/DQ pair" in each for each in build(BLOCK, "onnx-qdq-tensorrt", keep_float=["re:."]).warnings)


def test_in_float16_only_the_ports_are_cast():
    data = build(BLOCK, TENSORRT_FP16).data
    graph, types = typed(data)
    assert [node.op_type for node in graph.node].count("Cast") == 2 and types["y"] == onnx.TensorProto.FLOAT
    computed = {types[node.output[0]] for node in graph.node if node.op_type not in ("Cast", "QuantizeLinear")}
    assert computed == {onnx.TensorProto.FLOAT16}
    assert fidelity(BLOCK, data) > 30


def test_what_float16_cannot_hold_stays_in_float32():
    source = model("g (float[4,8] x) => (float[4,8] y) { p = MatMul(x, w)  y = Sub(p, k) }", w=(8, 8), k=1e6)
    data = build(source, TENSORRT_FP16, opt_level=0).data
    graph, types = typed(data)
    by_op = {node.op_type: types[node.output[0]] for node in graph.node}
    assert (by_op["Gemm"], by_op["Sub"]) == (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    assert fidelity(source, data) > 100


def test_float16_pairs_need_opset_19():
    with pytest.raises(qcompiler.UsageError, match="--opset 19"):
        build(BLOCK, TENSORRT_FP16, opset=17)


def test_a_layer_with_an_outlying_input_channel_stays_float():
    loud = onnx.ModelProto.FromString(BLOCK.SerializeToString())
    (values,) = (each for each in loud.graph.initializer if each.name == "wv")
    gains = np.array([30] + [1] * 15, np.float32)
    values.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(values) * gains, "wv"))
    nodes = build(loud, "onnx-qdq-tensorrt", disable_pass=["guard"]).report["nodes"]
    assert {node["name"]: node["precision"] for node in nodes}.items() >= {("q", "int8"), ("p", "float")}


def test_no_note_speaks_of_what_npus_reject():
    assert not any("NPU" in note for note in build(BLOCK, "onnx-qdq-tensorrt", opt_level=0).report["notes"])
