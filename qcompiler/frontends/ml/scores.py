"""Making a classifier's scores tensors of the source itself, so that a compiled file can be compared with them."""

from dataclasses import replace

import onnx
from onnx import helper

from qcompiler.frontends.ml import DOMAIN
from qcompiler.frontends.onnx_file import OLDEST_OPSET, Source

_TRANSFORMS = {b"LOGISTIC": "Sigmoid", b"SOFTMAX": "Softmax"}


def expose_scores(source: Source) -> Source:
    """A ZipMap gives its matrix instead of maps, and the scores that decide a label get a name."""
    if not any(node.domain == DOMAIN for node in source.model.graph.node):
        return source
    model = onnx.ModelProto()
    model.CopyFrom(source.model)
    graph = model.graph
    taken = {name for node in graph.node for name in (*node.input, *node.output)}
    nodes = []
    for node in graph.node:
        if (node.domain, node.op_type) == (DOMAIN, "ZipMap"):
            nodes.append(helper.make_node("Identity", node.input, node.output, node.name))
        else:
            nodes += _transform_apart(node, taken) if node.op_type == "LinearClassifier" else [node]
    del graph.node[:]
    graph.node.extend(nodes)
    if any(node.op_type == "ZipMap" for node in source.model.graph.node):
        for info in (*graph.output, *graph.value_info):
            if info.type.sequence_type.elem_type.HasField("map_type"):
                info.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    # Exporters declare the lowest opset that their ops allow, or none. The ops added here need a kernel in it.
    others = [entry for entry in source.model.opset_import if entry.domain not in ("", "ai.onnx")]
    del model.opset_import[:]
    model.opset_import.extend([helper.make_opsetid("", max(source.opset, OLDEST_OPSET)), *others])
    return replace(source, model=model)


def _transform_apart(node: onnx.NodeProto, taken: set[str]) -> list[onnx.NodeProto]:
    """A label is judged by the scores that it is picked from, which the transform would hide."""
    attrs = {attribute.name: attribute for attribute in node.attribute}
    transform, intercepts = attrs.get("post_transform"), attrs.get("intercepts")
    if not (transform and intercepts and transform.s in _TRANSFORMS and intercepts.floats[1:] and node.output[1:]):
        return [node]
    raw, op = f"{node.output[1]}/raw", _TRANSFORMS[transform.s]
    if raw in taken or not node.output[1]:
        return [node]
    after = helper.make_node(op, [raw], node.output[1:], f"{node.name or node.output[0]}/{op}")
    node.output[1], transform.s = raw, b"NONE"
    return [node, after]
