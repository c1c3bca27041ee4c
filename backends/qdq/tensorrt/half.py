"""A strongly typed network computes in the types that its file has, so float16 must be written out."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from qcompiler.backend import Context, Graph, Node, Tensor, ops
from qcompiler.backends.qdq.peaks import LARGEST_HALF, LEAST_HALF, measure_peaks, real_tensors

HALF_SCALES_OPSET = 19
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
# Sums, powers and the like stay in float32, where they have room.
_HALVED = (
    "Abs Add AveragePool Clip Concat Conv ConvTranspose Convert DepthToSpace Div Elu Erf Expand Flatten Gather Gelu "
    "GlobalAveragePool HardSwish Identity InstanceNormalization LayerNormalization LeakyRelu Linear MatMul Max MaxPool "
    "Min Mul Neg Pad PRelu ReduceMax ReduceMean Relu Reshape Resize Sigmoid Slice Softmax SpaceToDepth Split Squeeze "
    "Sub Tanh Tile Transpose Unsqueeze Where"
)
_MAY_BE_HALVED_IN_PARTS = ("", "Gelu")


def to_half(graph: Graph, original: Graph, context: Context) -> None:
    """Compute in float16 each op whose values it holds. Inputs and outputs keep their types."""
    chosen = _choose(original, context)  # the copy is spelled for an older opset, so it does not run as it is
    halved, nodes = {node for node, twin in zip(graph.nodes, original.nodes) if twin in chosen}, list[Node]()
    versions: dict[tuple[Tensor, np.dtype[Any]], Tensor] = {}

    def cast(source: Tensor, result: Tensor) -> Tensor:
        attrs = {"to": onnx.helper.np_dtype_to_tensor_dtype(result.dtype)}
        nodes.append(Node("Cast", graph.node_names.fresh(f"{result.name}/cast"), [source], [result], attrs))
        return result

    def read(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if tensor.dtype != dtype and (tensor, dtype) not in versions:
            twin = _retyped(tensor.like(graph.tensor_names.fresh(f"{tensor.name}/{dtype}")), dtype)
            versions[tensor, dtype] = cast(tensor, twin) if tensor.value is None else twin
        return versions.get((tensor, dtype), tensor)

    for tensor in graph.inputs:
        if tensor.quant and halved.issuperset(tensor.consumers):
            _retyped(tensor, _HALF)
    for node in graph.nodes:
        narrow = _typed_alike(node) if node in halved else []
        node.inputs = [read(t, _HALF if t in narrow else _SINGLE) if t.is_float and t.name else t for t in node.inputs]
        nodes.append(node)
        for position, tensor in enumerate(list(node.outputs)):
            if tensor in narrow and tensor.exported and not tensor.quant:
                inner = _retyped(tensor.like(graph.tensor_names.fresh(tensor.name)), _HALF)
                node.outputs[position] = versions[tensor, _HALF] = inner
                cast(inner, tensor)
            elif tensor in narrow:
                _retyped(tensor, _HALF)
    graph.nodes = nodes


def _typed_alike(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.tensors if tensor.is_float] if node.op == "Clip" else real_tensors(node)


def _retyped(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
    tensor.dtype = dtype
    if tensor.quant:
        tensor.quant = replace(tensor.quant, scale=tensor.quant.scale.astype(dtype))
    elif tensor.value is not None:
        tensor.value = tensor.value.astype(dtype)
    return tensor


def _choose(graph: Graph, context: Context) -> set[Node]:
    able = [n for n in graph.nodes if n.op in _HALVED.split() and n.fragile in _MAY_BE_HALVED_IN_PARTS]
    peaks = measure_peaks(graph, (t for node in able for t in _typed_alike(node) if not t.quant), context)

    def fits(tensor: Tensor) -> bool:
        if tensor.quant:
            return bool(tensor.quant.scale.min() > LEAST_HALF and tensor.quant.step * 128 < LARGEST_HALF)
        return peaks[tensor] < LARGEST_HALF and not 0 < peaks[tensor] < LEAST_HALF

    halved = {node for node in able if ops.data_tensors(node) and all(map(fits, _typed_alike(node)))}
    pending = [node for node in graph.nodes if node not in halved]
    while pending:  # a Cast would come between a Q/DQ pair and the op that TensorRT fuses it with
        paired = [tensor for tensor in pending.pop().tensors if tensor.quant and tensor.value is None]
        others = halved.intersection(node for tensor in paired for node in tensor.neighbours)
        halved -= others
        pending += others
    return halved
