"""Tensors that are known to be empty. Kernels and delegates disagree on them, so they go."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.ir.rewriting import redirect, remove_unread


def drop_empty(b: Builder, node: Node) -> Replacement:
    if node.fault or node.bodies or (node.op == "Identity" and node.inputs[0].value is not None):
        return None
    if all(map(_is_empty, node.outputs)):
        return [_nothing(b, tensor) for tensor in node.outputs]
    if node.op == "Concat":
        kept = [tensor for tensor in node.inputs if tensor.dims[node.attr("axis")] != 0]
        if len(kept) < len(node.inputs):
            return b.concat(kept or node.inputs[:1], node.attr("axis"))
    for tensor in [tensor for tensor in node.inputs if _is_empty(tensor) and tensor.value is None]:
        redirect(tensor, _nothing(b, tensor), [node])  # so that a sum of nothing folds
        remove_unread([tensor.producer])
    return None


def _is_empty(tensor: Tensor) -> bool:
    return tensor.is_static and 0 in tensor.dims


def _nothing(b: Builder, like: Tensor) -> Tensor:
    return b.const(np.zeros(like.static_shape, like.dtype))
