"""Running an op in a wider type where its own has no kernel."""

from collections.abc import Collection
from typing import Any

import numpy as np

from qcompiler.ir import Builder, Node, Replacement, schemas

DType = np.dtype[Any]


def _operand_positions(node: Node) -> list[int]:
    """The inputs of the op's main type, as opposed to its indices, axes and conditions."""
    schema = schemas.schema(node.op)
    if schema is None or node.bodies:
        return [] if node.bodies else [0]
    formals = [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in range(len(node.inputs))]
    first = 1 if node.op == "Where" else 0
    return [i for i, formal in enumerate(formals) if formal == formals[first] and node.inputs[i].name]


def operand_types(node: Node) -> list[DType]:
    return [node.inputs[position].dtype for position in _operand_positions(node)]


def widen_types(b: Builder, node: Node, allowed: Collection[DType] | None) -> Replacement:
    """Cast to the narrowest type that holds every value and has a kernel, compute there, and cast back."""
    positions, schema = _operand_positions(node), schemas.schema(node.op)
    if not positions or schema is None or node.op == "Cast":
        return None
    narrow = node.inputs[positions[0]].dtype
    main = schema.inputs[positions[0]].type_str
    follows = [schema.outputs[min(i, len(schema.outputs) - 1)].type_str == main for i in range(len(node.outputs))]
    for wide in map(np.dtype, (np.int32, np.int64, np.float32)):
        inputs = tuple(wide if i in positions else t.dtype if t.name else None for i, t in enumerate(node.inputs))
        outputs = tuple(wide if follow else t.dtype for follow, t in zip(follows, node.outputs))
        fits = wide != narrow and np.can_cast(narrow, wide) and (allowed is None or wide in allowed)
        if fits and schemas.runs(node.op, schemas.OPSET, inputs, outputs):
            operands = [b.cast(t, wide) if i in positions else node.input(i) for i, t in enumerate(node.inputs)]
            results = b.op(node.op, operands, node.attrs, len(node.outputs))
            return [b.cast(result, original.dtype) for result, original in zip(results, node.outputs)]
    return None
