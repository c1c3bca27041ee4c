"""The GPU's file: the usual operators, but for tables of embeddings, scalars and int64."""

from dataclasses import replace

import numpy as np

from qcompiler.backend import Artifact, CompileError, Context, Graph, Node, Precision, Quant, Stage, Tensor, graph_pass
from qcompiler.backends.tflite.emit import lower, write
from qcompiler.backends.tflite.gpu.rules import RANK
from qcompiler.backends.tflite.ops import LOWERINGS
from qcompiler.backends.tflite.program import Emitter, Operator, Slot, Subgraph
from qcompiler.backends.tflite.versions import Versions, declare, operand

_INT32 = np.iinfo(np.int32)
_TENSOR_TYPE_INT32 = 2


@graph_pass("store-tables", Stage.EXPORT)
def store_tables(graph: Graph, context: Context) -> None:
    """Store embedding tables in int8, with a scale a row."""
    stored: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        if node.op == "Gather" and node.precision is Precision.DYNAMIC:
            table = node.inputs[0]
            if table not in stored:
                peaks = np.abs(table.array).max(1)
                if not np.isfinite(peaks).all():
                    continue
                stored[table] = codes = table.like(graph.tensor_names.fresh(table.name))
                codes.quant = Quant.of(np.where(peaks > 0, peaks / 127, 1), 0, np.int8, axis=0)
                codes.value = codes.quant.quantize(table.array)
            node.inputs[0] = stored[table]


def _gather(out: Emitter, node: Node) -> None:
    table, indices = node.inputs
    if table.quant and table.value is not None:
        out.add("EMBEDDING_LOOKUP", [out.int32(indices), table], node.outputs)
    elif table.half:  # no DEQUANTIZE may come before a GATHER
        operands = [out.const(table.array, np.float16, name=table.name), out.int32(indices)]
        rows = out.add("GATHER", operands, [out.temporary(node.output, np.float16)], "Gather", Axis=node.attr("axis"))
        out.add("CAST", [rows], node.outputs)
    else:
        LOWERINGS["Gather"](out, node)


def _reshape(out: Emitter, node: Node) -> None:
    """An empty list of sizes would count as one that is only known at run time."""
    out.add("RESHAPE", [node.inputs[0], *([out.const(node.output.dims)] if node.output.rank else [])], node.outputs)


_LOWERINGS = LOWERINGS | {"Gather": _gather, "Identity": _reshape, "Reshape": _reshape}
declare("EMBEDDING_LOOKUP", Versions(usual=4, releases={4: (2, 18)}))


def lower_for_gpu(graph: Graph) -> Subgraph:
    (main,) = lower(graph, lowerings=_LOWERINGS)
    for operator in main.operators:
        _narrow(operator)
    _drop_idle_casts(main)
    # The CPU reshapes an input of many axes. Done later, that would cut the GPU's share in two.
    main.operators.sort(key=lambda each: not (each.inputs[0] in main.inputs and len(operand(each).shape) > RANK))
    return main


def emit(graph: Graph, context: Context) -> Artifact:
    return write([lower_for_gpu(graph)], graph, context)


def _narrow(operator: Operator) -> None:
    """Calibration has shown that the int64 values fit int32. A bound beyond that range is as good as its end."""
    for slot in (*operator.inputs, *operator.outputs):
        if slot and slot.dtype == np.int64:
            slot.dtype = np.dtype(np.int32)
            if slot.data is not None:
                clipped = np.clip(slot.data, _INT32.min, _INT32.max)
                if (clipped != slot.data).any() and operator.code not in ("MAXIMUM", "MINIMUM"):
                    raise CompileError(f"{operator.label} needs int64, which GPUs lack. Try --target tflite-fp16.")
                slot.data = np.asarray(clipped, np.int32)
    if operator.code == "ARG_MAX":
        operator.options["OutputType"] = _TENSOR_TYPE_INT32


def _drop_idle_casts(main: Subgraph) -> None:
    sources: dict[Slot | None, Slot | None] = {}
    kept = []
    for operator in main.operators:
        operands = [sources.get(slot, slot) for slot in operator.inputs]
        # Two operands of one operator must stay two tensors.
        operator = replace(operator, inputs=operands) if len(set(operands)) == len(set(operator.inputs)) else operator
        kept.append(operator)
        x, result = operator.inputs[0], operator.outputs[0]
        if operator.code == "CAST" and x and x.dtype == result.dtype:
            sources[result] = x
    needed, main.operators = set[Slot | None](main.outputs), []
    for operator in reversed(kept):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            main.operators.append(operator)
    main.operators.reverse()
