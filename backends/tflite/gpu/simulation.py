"""Runs a TFLite file on LiteRT's CPU kernels as a GPU would: with every value rounded to float16.

Loaded by path, in the verifying child. Sums inside one operator stay float32, so a real GPU is a little noisier.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_FLOAT32, _FLOAT16, _INT8 = schema.TensorType.FLOAT32, schema.TensorType.FLOAT16, schema.TensorType.INT8


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)
    _round_constants(model)
    _round_results(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # XNNPACK would cancel the casts
    interpreter = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], _rounded(feeds[port["name"]]))
        interpreter.invoke()
        return {port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()}

    return run


@np.errstate(over="ignore")
def _rounded(values: Any) -> Any:
    return values.astype(np.float16).astype(np.float32) if values.dtype == np.float32 else values


def _round_constants(model: Any) -> None:
    """int8 weights become floats, or the CPU's kernels would quantize their inputs too."""
    for tensor in model.subgraphs[0].tensors:
        data = model.buffers[tensor.buffer].data
        if data is None or not (tensor.type == _FLOAT32 or (tensor.type == _INT8 and tensor.quantization)):
            continue
        if tensor.type == _INT8:
            along = [-1 if axis == tensor.quantization.quantizedDimension else 1 for axis in range(len(tensor.shape))]
            values = data.view(np.int8).reshape(tensor.shape) * tensor.quantization.scale.reshape(along)
            tensor.type, tensor.quantization = _FLOAT32, None
        else:
            values = data.view(np.float32)
        tensor.buffer = len(model.buffers)  # tensors of other types may share the old one
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = _rounded(values).ravel().view(np.uint8)


def _round_results(model: Any) -> None:
    graph, cast = model.subgraphs[0], schema.OperatorCodeT()
    cast.builtinCode = cast.deprecatedBuiltinCode = schema.BuiltinOperator.CAST
    codes = [*model.operatorCodes, cast]

    def twin(index: int, kind: int) -> int:
        graph.tensors.append(copy.copy(graph.tensors[index]))
        graph.tensors[-1].type, graph.tensors[-1].name = kind, f"simulated/{len(graph.tensors)}"
        return len(graph.tensors) - 1

    def casting(source: int, result: int) -> Any:
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs, operator.outputs = len(codes) - 1, [source], [result]
        return operator

    operators = []
    for operator in graph.operators:
        if codes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.DEQUANTIZE:
            if graph.tensors[operator.inputs[0]].type == _FLOAT32:  # weights that were int8
                operator = casting(operator.inputs[0], operator.outputs[0])
            operators.append(operator)
            continue
        operators.append(operator)
        operator.outputs = list(operator.outputs)
        for position, result in enumerate(operator.outputs):
            if graph.tensors[result].type == _FLOAT32:
                operator.outputs[position], half = twin(result, _FLOAT32), twin(result, _FLOAT16)
                operators += [casting(operator.outputs[position], half), casting(half, result)]
    graph.operators, model.operatorCodes = operators, codes
