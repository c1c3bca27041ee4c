"""Decomposing an op by the function body in its ONNX definition."""

from typing import Any

import onnx
import onnx.inliner

from qcompiler.frontends.opsets import upgrade
from qcompiler.ir import Builder, Node, Replacement, protos, schemas
from qcompiler.ir.importer import import_body


def expand_function(b: Builder, node: Node) -> Replacement:
    schema: Any = schemas.schema(node.op)  # its stubs lack the function members
    if schema is None or node.bodies or not (schema.has_function or schema.has_context_dependent_function):
        return None
    call = protos.node_proto(
        node.op,
        [f"in{i}" if tensor.name else "" for i, tensor in enumerate(node.inputs)],
        [f"out{i}" for i in range(len(node.outputs))],
        schemas.defaults(node.op) | node.attrs,
    )
    types = [protos.type_proto(t.dtype, t.shape) if t.name else onnx.TypeProto() for t in node.inputs]
    if schema.has_function:
        function = schema.function_body
    else:
        encoded = [kind.SerializeToString() for kind in types]
        function = onnx.FunctionProto.FromString(
            schema.get_context_dependent_function(call.SerializeToString(), encoded)
        )
    if not function.node:
        return None
    call.domain = function.domain = "local"
    inputs = [onnx.helper.make_value_info(name, kind) for name, kind in zip(call.input, types) if name]
    graph = onnx.helper.make_graph([call], node.op, inputs, [onnx.ValueInfoProto(name=name) for name in call.output])
    imports = [*function.opset_import, onnx.helper.make_opsetid("local", 1)]
    model = onnx.inliner.inline_local_functions(
        onnx.helper.make_model(graph, opset_imports=imports, functions=[function])
    )
    body = import_body(model.graph, b.graph)
    arguments = [tensor for tensor in node.inputs if tensor.name]
    for formal, actual in zip(body.inputs, arguments):
        formal.shape = actual.shape
    upgrade(body, next(entry.version for entry in function.opset_import if not entry.domain))
    for inner in body.all_nodes():
        inner.origins = ()
    return b.inline(body, arguments)
