"""ONNX Runtime quantizes a float layer that stands between Q/DQ pairs: to one weight scale, which may saturate."""

from collections.abc import Callable, Iterable

from qcompiler.backend import (
    Builder,
    Context,
    Graph,
    Node,
    Precision,
    Replacement,
    Stage,
    Tensor,
    graph_pass,
    ops,
    rewrite,
)

_SEEN_THROUGH = ops.CLAMPS | {"Identity", "MaxPool", "Pad", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}


@graph_pass("shield-float-layers", Stage.LAYOUT)
def shield_float_layers(graph: Graph, context: Context) -> None:
    """Put a copy before a float layer that ONNX Runtime would otherwise quantize along with its neighbours."""
    rewrite(graph, _shield)


def _shield(b: Builder, node: Node) -> Replacement:
    if node.op not in ops.OUTPUT_CHANNEL_AXIS or node.precision.static:
        return None
    x = node.inputs[0]
    if not (_converted(x, _upstream) and _converted(node.output, _downstream)):
        return None
    copy = b.Sum(x)  # an Identity would be removed
    b.nodes[-1].precision = Precision.FLOAT
    return b.again(node, copy, *node.operands[1:])


def _upstream(tensor: Tensor) -> Iterable[tuple[Node, Tensor]]:
    return ((node, node.inputs[0]) for node in tensor.inputs if node.inputs)


def _downstream(tensor: Tensor) -> Iterable[tuple[Node, Tensor]]:
    return ((node, node.output) for node in tensor.consumers)


def _converted(start: Tensor, step: Callable[[Tensor], Iterable[tuple[Node, Tensor]]]) -> bool:
    """Whether a Q/DQ pair lies this way, past only the ops that ONNX Runtime moves pairs across."""
    pending = [start]
    while pending:
        for node, tensor in step(pending.pop()):
            if node.op == "Convert":
                return True
            if node.op in _SEEN_THROUGH:
                pending.append(tensor)
    return False
