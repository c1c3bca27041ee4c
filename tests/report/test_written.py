"""The report describes the file that was written."""

from collections import Counter

import onnx
import pytest

from tests.command import classifier
from tests.models import build, tflite_operators


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-int16x8", "tflite-fp32"])
def test_each_node_has_the_result_of_a_tflite_operator(target):
    result = build(classifier(), target)
    written = [(op["outputs"][0]["type"], op["outputs"][0]["shape"]) for op in tflite_operators(result.data)]
    assert [(node["outputs"][0]["dtype"], node["outputs"][0]["shape"]) for node in result.report["nodes"]] == written


def test_where_operators_are_respelled_each_node_s_result_is_in_the_file():
    result = build(classifier(), "tflite-micro")
    written = {(t["name"], t["type"], *t["shape"]) for op in tflite_operators(result.data) for t in op["outputs"]}
    results = [node["outputs"][0] for node in result.report["nodes"] if node["op"] != "Reshape"]  # those are merged
    assert len(results) > 3 and {(t["name"], t["dtype"], *t["shape"]) for t in results} <= written


@pytest.mark.parametrize("target", ["onnx-qdq", "onnx-qdq-tensorrt", "onnx-qdq-qnn"])
def test_a_layer_has_the_types_of_the_onnx_file(target):
    result = build(classifier(), target, keep_int16=["y"] if "qnn" in target else [])
    graph = onnx.load_from_string(result.data).graph
    types = {each.name: onnx.numpy_helper.to_array(each).dtype.name for each in graph.initializer}
    stored = {node.output[0]: types[node.input[2]] for node in graph.node if node.op_type == "DequantizeLinear"}
    written = [[stored.get(name, "float32") for name in n.input] for n in graph.node if n.op_type in ("Conv", "Gemm")]
    layers = [node for node in result.report["nodes"] if node["op"] in ("Conv", "Gemm")]
    assert [[tensor["dtype"] for tensor in node["inputs"]] for node in layers] == written
    results = {tensor["name"] for node in result.report["nodes"] for tensor in node["outputs"] if tensor["scale"]}
    assert len(results) == Counter(node.op_type for node in graph.node)["QuantizeLinear"]


def test_half_precision_weights_are_reported_as_such():
    result = build(classifier(), "tflite-fp16")
    reported = [tensor["dtype"] for node in result.report["nodes"] for tensor in node["inputs"]]
    written = [tensor["type"] for op in tflite_operators(result.data) for tensor in op["inputs"]]
    assert reported.count("float16") == written.count("float16") == 2
