"""Int8 Linear layers in int16 surroundings, where a factor for each channel costs one cheap op."""

from qcompiler.ir import Node, Precision, Tensor, ops


def is_int8_linear(node: Node) -> bool:
    return ops.has_free_weights(node) and node.op == "Linear" and node.precision is Precision.INT8


def comes_in_int16(tensor: Tensor) -> bool:
    return tensor.producer is not None and tensor.producer.precision is Precision.INT16 and not tensor.pinned


def writes_to_int16(layer: Node) -> bool:
    readers = [node for node in layer.output.consumers if ops.holds_reals(node)]
    free = is_int8_linear(layer) and not (layer.output.pinned or layer.output.exported)
    return free and bool(readers) and all(node.precision is Precision.INT16 for node in readers)
