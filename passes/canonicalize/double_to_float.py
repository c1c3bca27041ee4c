from typing import Any

import numpy as np
import onnx

from qcompiler.ir import Array, Builder, Graph, Node, Replacement, rewrite
from qcompiler.target.target import Context, Stage, graph_pass

_TYPES = (onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
_DTYPES = [onnx.helper.tensor_dtype_to_np_dtype(kind) for kind in _TYPES]
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type", "softmax_precision", "precision")


@graph_pass("double-to-float", Stage.CANONICALIZE, order=20)
def double_to_float(graph: Graph, context: Context) -> None:
    """Compute in float32 whatever was in double or half, and drop the casts that this leaves idle."""
    for scope in graph.graphs():
        for tensor in scope.values():
            if tensor.dtype in _DTYPES:
                tensor.dtype = np.dtype(np.float32)
                tensor.value = None if tensor.value is None else _narrowed(tensor.value)
        for node in scope.nodes:
            node.attrs.update({key: _attribute(key, value) for key, value in node.attrs.items()})
    rewrite(graph, _drop_idle_cast)


def _narrowed(value: Array) -> Array:
    if value.dtype == np.float64:  # a finite number stays finite, or masks would turn into NaN
        largest = np.finfo(np.float32).max
        value = np.where(np.isfinite(value), np.clip(value, -largest, largest), value)
    return value.astype(np.float32)


def _attribute(key: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _narrowed(value) if value.dtype in _DTYPES else value
    return onnx.TensorProto.FLOAT if key in _TYPE_ATTRIBUTES and value in _TYPES else value


def _drop_idle_cast(b: Builder, node: Node) -> Replacement:
    idle = node.op in ("Cast", "CastLike") and node.inputs[0].dtype == node.output.dtype
    return node.inputs[0] if idle and node.inputs[0].shape is not None else None
