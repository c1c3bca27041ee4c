"""Narrowing the op table for a runtime with fewer kernels, by asking of each node what it would be written as."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from qcompiler.backend import Node, OpRule, Precision, Quant, Unsupported, ops
from qcompiler.backends.tflite.emit import OperatorObjection, emitter
from qcompiler.backends.tflite.ops import LOWERINGS
from qcompiler.backends.tflite.program import Operator


def narrowed(rule: OpRule, objection: OperatorObjection) -> OpRule:
    """The row, which now also objects to any node that would take an operator that does not fit."""

    def either(inherited: Callable[[Node], str | None] | None, quantized: bool, node: Node) -> str | None:
        if inherited and (cause := inherited(node)):
            return cause
        return next(filter(None, map(objection, _operators(node, quantized and node.precision.static))), None)

    return replace(
        rule,
        objects=partial(either, rule.objects, False),
        objects_quantized=partial(either, rule.objects_quantized, True),
    )


def _operators(node: Node, quantized: bool) -> list[Operator]:
    """Lowers a copy of the node, with scales that stand in for those to come."""
    if node.bodies:
        return []
    inputs, outputs = ([tensor.like(tensor.name) for tensor in side] for side in (node.inputs, node.outputs))
    twin, out = node.like(node.name, inputs, outputs), emitter()
    qparams = Quant.of(1, 0, np.int16 if node.precision is Precision.INT16 else np.int8)
    for tensor in ops.data_tensors(twin) if quantized else ():
        tensor.quant, tensor.value = qparams, None if tensor.value is None else qparams.quantize(tensor.value)
    try:
        LOWERINGS[node.op](out, twin)
    except Unsupported:
        if all(tensor.is_static for tensor in node.tensors):
            raise
        return []  # it cannot be lowered before layout; the emitter checks what it becomes
    return out.subgraph.operators
