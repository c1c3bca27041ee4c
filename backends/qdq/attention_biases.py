"""A dynamic layer's bias is a pass over memory of its own, and attention can do without two of them.

That of the keys adds the same to all of a query's scores, which a Softmax ignores. A query's weights sum to one, so
that of the values comes through whole, and the next layer can add what it would have made of it.
"""

import numpy as np

from qcompiler.backend import Builder, Graph, Node, Tensor, ops
from qcompiler.backends.qdq.attention import HEADS_FIRST, KEYS_LAST


def drop_attention_biases(graph: Graph) -> None:
    for softmax in graph.nodes:
        if softmax.op != "Softmax" or len(softmax.output.shape or ()) != 4 or softmax.attr("axis") not in (-1, 3):
            continue
        if (scores := _scores(softmax.inputs[0])) and (keys := _projection(scores.inputs[1], KEYS_LAST)):
            keys.inputs = keys.inputs[:2]
        if (mixing := _only_reader(softmax.output, "MatMul")) and mixing.inputs[0] is softmax.output:
            _move_bias(graph, mixing)


def _scores(logits: Tensor) -> Node | None:
    """The product of queries and keys, to which only masks or biases are added."""
    if add := _private(logits, "Add"):
        return next(filter(None, map(_scores, add.inputs)), None)
    return _private(logits, "MatMul")


def _move_bias(graph: Graph, mixing: Node) -> None:
    values, turn = _projection(mixing.inputs[1], HEADS_FIRST), _only_reader(mixing.output, "Transpose")
    join = turn and _only_reader(turn.output, "Reshape")
    layer = join and _only_reader(join.output, "Linear")
    if not (values and turn and layer and _is_dynamic_with_bias(layer)) or list(turn.attr("perm")) != HEADS_FIRST:
        return
    weights, moved = layer.inputs[1], values.inputs[2].array
    if weights.quant and _features(turn.output) == weights.extent(1) == moved.size:
        bias = layer.inputs[2].array + weights.quant.dequantize(weights.array) @ moved.astype(np.float64)
        layer.inputs = [*layer.inputs[:2], Builder(graph, layer).const(bias, np.float32)]
        values.inputs = values.inputs[:2]


def _projection(x: Tensor, order: list[int]) -> Node | None:
    """The layer whose features were split into heads, and whose axes were then put in this order."""
    turn = _private(x, "Transpose")
    split = turn and _private(turn.inputs[0], "Reshape")
    layer = split and _private(split.inputs[0], "Linear")
    if not (turn and split and layer and _is_dynamic_with_bias(layer)) or list(turn.attr("perm")) != order:
        return None
    return layer if _features(split.output) == layer.inputs[1].extent(0) else None


def _features(x: Tensor) -> int | None:
    """Of [batch, tokens, heads, size]."""
    heads, size = x.shape[2:] if x.shape else (None, None)
    return heads * size if isinstance(heads, int) and isinstance(size, int) else None


def _is_dynamic_with_bias(layer: Node) -> bool:
    bias = layer.input(2)
    return ops.scales_its_rows(layer) and bias is not None and bias.value is not None and bias.quant is None


def _private(tensor: Tensor, op: str) -> Node | None:
    """Its producer, if that is such an op and the values go to just one place."""
    return tensor.made_by(op) if _only_reader(tensor) else None


def _only_reader(tensor: Tensor, op: str | None = None) -> Node | None:
    readers = [node for node in tensor.outputs if node.op != "Shape"]
    alone = len(readers) == 1 and readers[0].inputs.count(tensor) == 1 and not (tensor.exported or tensor.quant)
    return readers[0] if alone and op in (None, readers[0].op) else None
