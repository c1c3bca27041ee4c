"""The TFLite op table: for each ONNX op, what its kernels take and the function that writes its operator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qcompiler.backend import Node, OpRule, Precision
from qcompiler.backends.tflite.program import Emitter

Lowering = Callable[[Emitter, Node], None]
RULES: dict[str, OpRule] = {}
LOWERINGS: dict[str, Lowering] = {}
WITHOUT_UINT8: set[str] = set()

FLOAT_ONLY = frozenset({Precision.FLOAT})
INT8 = FLOAT_ONLY | {Precision.INT8}
INTEGER = INT8 | {Precision.INT16}
WEIGHTED = INTEGER | {Precision.DYNAMIC}


def types(names: str) -> frozenset[np.dtype[Any]]:
    return frozenset(map(np.dtype, names.split()))


FLOATS = types("float32")
NUMBERS = types("float32 int32 int64")
# What kernels that only copy elements take.
COPYABLE = types("float32 int8 uint8 int16 int32 int64 bool")


def lowers(
    *ops: str, precisions: frozenset[Precision] = FLOAT_ONLY, uint8: bool = True, **row: Any
) -> Callable[[Lowering], Lowering]:
    """Add a row for these ops. `row` has the other fields of OpRule; unless it says more, data is float32."""

    row.setdefault("dtypes", FLOATS)

    def register(lowering: Lowering) -> Lowering:
        for op in ops:
            RULES[op], LOWERINGS[op] = OpRule(precisions, **row), lowering
            if not uint8:
                WITHOUT_UINT8.add(op)
        return lowering

    return register


def constant_settings(node: Node) -> str | None:
    """The objection of ops whose inputs after the first must be constant."""
    varying = [tensor.name for tensor in node.inputs[1:] if tensor.name and tensor.value is None]
    return f"'{varying[0]}' must be a constant" if varying else None
