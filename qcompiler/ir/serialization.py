"""ONNX files as chunks, so that weights go from their arrays to the disk without passing through a proto."""

from collections.abc import Iterable

import numpy as np
import onnx

from qcompiler.ir.quant import Array
from qcompiler.ir.sessions import SplitModel

PROTOBUF_LIMIT = 2**31 - (64 << 20)
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers in ModelProto, GraphProto and TensorProto
_PAGE = 4096


def onnx_files(exported: SplitModel, name: str, limit: int = PROTOBUF_LIMIT) -> dict[str, Iterable[bytes | Array]]:
    """The model under `name`. Past `limit` bytes, its weights go to `name`.data."""
    model, arrays = onnx.ModelProto(), exported.arrays
    model.CopyFrom(exported.model)
    model.producer_name = model.producer_name or "qcompiler"  # by which a later run knows the file for its own
    if sum(array.nbytes for array in arrays.values()) > limit:
        return {f"{name}.data": _point_outside(model, exported, f"{name}.data"), name: [model.SerializeToString()]}
    large = [tensor for tensor in exported.model.graph.initializer if tensor.name in arrays]
    del model.graph.initializer[:]
    model.graph.initializer.extend(t for t in exported.model.graph.initializer if t.name not in arrays)
    graph: list[bytes | Array] = [model.graph.SerializeToString()]
    for tensor in large:
        array = arrays[tensor.name]
        head = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type).SerializeToString()
        head += _field(_RAW_DATA, array.nbytes)
        graph += [_field(_INITIALIZER, len(head) + array.nbytes) + head, array]
    model.ClearField("graph")
    size = sum(chunk.nbytes if isinstance(chunk, np.ndarray) else len(chunk) for chunk in graph)
    return {name: [model.SerializeToString() + _field(_GRAPH, size), *graph]}


def _field(number: int, length: int) -> bytes:
    """The start of a length-delimited protobuf field."""
    encoded = bytearray([number << 3 | 2])
    while length > 127:
        encoded.append(length & 127 | 128)
        length >>= 7
    return bytes([*encoded, length])


def _point_outside(model: onnx.ModelProto, exported: SplitModel, location: str) -> list[bytes | Array]:
    chunks: list[bytes | Array] = []
    offset = 0
    for tensor in model.graph.initializer:
        if (array := exported.arrays.get(tensor.name)) is not None:
            del tensor.external_data[:]
            for key, value in (("location", location), ("offset", offset), ("length", array.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            chunks += [array, bytes(-array.nbytes % _PAGE)]
            offset += array.nbytes + -array.nbytes % _PAGE
    return chunks
