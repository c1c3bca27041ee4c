"""Whether a node can be written at an opset, as it is, so that ONNX Runtime runs it."""

from qcompiler.ir import schemas
from qcompiler.ir.graph import Node


def expressible(node: Node, opset: int) -> bool:
    found = schemas.schema(node.op, opset)
    if found is None:
        return False
    inputs = node.inputs[: len(node.inputs) - len(node.captured)]
    if len(inputs) > found.max_input or len(node.outputs) > found.max_output:
        return False
    if any(key not in found.attributes and not key.startswith("_") for key in node.attrs):
        return False
    types = tuple(tensor.dtype if tensor.name else None for tensor in inputs)
    return schemas.runs(node.op, opset, types, tuple(tensor.dtype for tensor in node.outputs))
