"""Runs an ONNX file on the CPU with its Q/DQ pairs as written, and its float values rounded as HTP rounds them.

Loaded by path, in the verifying child.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

_EXACT = ("Cast", "Compress", "DequantizeLinear", "Identity", "QuantizeLinear")


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    model = onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False))
    _round_to_float16(model.graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(Path(path).parent))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda feeds: dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds)))


def _round_to_float16(graph: onnx.GraphProto) -> None:
    """Round what each float op reads and writes. A value of a dynamic shape stays on the CPU, in float32."""
    static = {info.name: info for info in (*graph.input, *graph.value_info, *graph.output) if _is_static(info)}
    floats = {name for name, info in static.items() if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    floats -= {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    fixed, fed = {"", *static, *(each.name for each in graph.initializer)}, {info.name for info in graph.input}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        before, after, rounds = [], [], node.op_type not in _EXACT and fixed.issuperset(node.input)
        for position, name in enumerate(node.input):
            if rounds and name in floats and name in fed:
                node.input[position] = f"{name}:read:{len(nodes)}:{position}"
                before += _rounding(name, node.input[position])
        for position, name in enumerate(node.output):
            if rounds and name in floats:
                node.output[position] = f"{name}:exact"
                after += _rounding(node.output[position], name)
        nodes += [*before, node, *after]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _is_static(info: onnx.ValueInfoProto) -> bool:
    kind = info.type.tensor_type
    return bool(kind.HasField("shape") and all(dim.HasField("dim_value") for dim in kind.shape.dim))


def _rounding(source: str, result: str) -> list[onnx.NodeProto]:
    """A value that is too large stays as it is: the compiler keeps its op on the CPU."""
    half, rounded, size, most, fits = (f"{result}:{step}" for step in ("half", "rounded", "size", "most", "fits"))
    return [
        helper.make_node("Cast", [source], [half], to=onnx.TensorProto.FLOAT16),
        helper.make_node("Cast", [half], [rounded], to=onnx.TensorProto.FLOAT),
        helper.make_node("Abs", [source], [size]),
        helper.make_node("Constant", [], [most], value_float=float(np.finfo(np.float16).max)),
        helper.make_node("Less", [size, most], [fits]),
        helper.make_node("Where", [fits, rounded, source], [result]),
    ]
