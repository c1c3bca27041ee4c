"""Reading the tensors and operators of any TFLite file."""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from qcompiler.backend import FileContents, FileNode, FileTensor, Quant, UsageError

_TYPE_NAMES = {number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()}
_CODE_TYPES = {"int4": "int8"} | {name: name for name in ("int8", "uint8", "int16", "uint16", "int32", "int64")}
# Where the data, the weights and the bias are among the inputs.
_WEIGHTED = dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, 1, 2))
_WEIGHTED["TRANSPOSE_CONV"] = (2, 1, 3)


def is_tflite(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def read(path: Path) -> FileContents:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:  # flatbuffers checks nothing up front, so damage shows as whatever a wild offset causes
        return _contents(tflite.Model.GetRootAs(data), len(data))
    except (struct.error, IndexError, TypeError, ValueError, AttributeError):
        raise UsageError(f"{path} is a truncated or damaged TFLite file") from None


def _each(table: Any, field: str) -> list[Any]:
    return list(map(getattr(table, field), range(getattr(table, f"{field}Length")())))


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def _contents(model: Any, size: int) -> FileContents:
    for buffer in _each(model, "Buffers"):
        buffer.DataAsNumpy()  # raises if it ends beyond the file
        if buffer.Offset() + buffer.Size() > size:
            raise ValueError
    codes = [_op_name(code) for code in _each(model, "OperatorCodes")]
    graphs, signatures = _each(model, "Subgraphs"), _each(model, "SignatureDefs")
    entries = [
        p for s in signatures if s.SubgraphIndex() == 0 for side in ("Inputs", "Outputs") for p in _each(s, side)
    ]
    aliases = {entry.TensorIndex(): _text(entry.Name()) for entry in entries}
    tensors = [
        [_tensor(tensor, "" if number else aliases.get(index, "")) for index, tensor in enumerate(_each(g, "Tensors"))]
        for number, g in enumerate(graphs)
    ]
    nodes = [
        _node(operator, codes[operator.OpcodeIndex()], known.__getitem__)
        for graph, known in zip(graphs, tensors)
        for operator in _each(graph, "Operators")
    ]
    inputs, outputs = ([tensors[0][index] for index in _each(graphs[0], side)] for side in ("Inputs", "Outputs"))
    metadata = {_text(entry.Name()): model.Buffers(entry.Buffer()) for entry in _each(model, "Metadata")}
    oldest = metadata.get("min_runtime_version")
    facts = {
        "producer": _text(model.Description()),
        "runtime": _text(bytes(_each(oldest, "Data"))).strip("\0") if oldest else "",
        "signature": ", ".join(_text(signature.SignatureKey()) for signature in signatures),
        "metadata": ", ".join(metadata),
    }
    return FileContents(inputs, outputs, nodes, facts)


def _op_name(code: Any) -> str:
    number = code.BuiltinCode()
    return _text(code.CustomCode()) or str(tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}"))


def _tensor(tensor: Any, alias: str) -> FileTensor:
    dtype = _TYPE_NAMES.get(tensor.Type(), f"type {tensor.Type()}")
    shape = tuple(size if size >= 0 else "?" for size in _each(tensor, "ShapeSignature") or _each(tensor, "Shape"))
    return FileTensor(_text(tensor.Name()), dtype, shape, _quant(tensor.Quantization(), dtype), alias=alias)


def _quant(parameters: Any, dtype: str) -> Quant | None:
    if parameters is None or not parameters.ScaleLength() or dtype not in _CODE_TYPES:
        return None
    axis = parameters.QuantizedDimension() if parameters.ScaleLength() > 1 else None
    return Quant.of(np.array(parameters.ScaleAsNumpy()), parameters.ZeroPointAsNumpy(), _CODE_TYPES[dtype], axis)


def _node(operator: Any, op: str, tensor_at: Callable[[int], FileTensor]) -> FileNode:
    """An operator has no name of its own, and takes its first output's."""
    given = _each(operator, "Inputs")
    ordered = [given[position] for position in _WEIGHTED.get(op, range(len(given))) if position < len(given)]
    inputs, outputs = ([tensor_at(i) for i in side if i >= 0] for side in (ordered, _each(operator, "Outputs")))
    return FileNode(outputs[0].name if outputs else op, op, inputs, outputs, op in _WEIGHTED and len(inputs) > 1)
