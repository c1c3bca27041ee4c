"""Constants that a model keeps in files beside it."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from qcompiler.ir.quant import Array
from qcompiler.support.errors import UsageError
from qcompiler.support.files import LFS_POINTER


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return list(filter(external_data_helper.uses_external_data, external_data_helper._get_all_tensors(model)))


def data_file(tensor: onnx.TensorProto, model: Path | None) -> Path:
    """The file that holds this constant. A model may read only from its own folder."""
    location, about = location_of(tensor), _about(tensor, model)
    if model is None:
        raise UsageError(f"{about}: pass the model's path, or load it with its data")
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise UsageError(f"{about}, which points outside the model's folder")
    file = Path(os.path.realpath(model.parent / location))
    # In a Hugging Face cache the model and its data are both links, into one folder of blobs.
    if not file.is_relative_to(model.parent.resolve()) and file.parent != model.resolve().parent:
        raise UsageError(f"{about}, which is a link that leads outside the model's folder: copy the file there")
    if not file.is_file():
        raise UsageError(f"{about}, which is missing from {model.parent.resolve()}")
    return file


def read_external(tensor: onnx.TensorProto, model: Path | None) -> Array:
    """Mapped rather than read, where the type allows."""
    file, info = data_file(tensor, model), external_data_helper.ExternalDataInfo(tensor)
    dtype, offset = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), info.offset or 0
    mappable = dtype.isbuiltin == 1 and 0 not in tensor.dims  # packed types need unpacking
    size = math.prod(tensor.dims) * dtype.itemsize if mappable else info.length
    try:
        with file.open("rb") as stream:
            if stream.read(64).startswith(LFS_POINTER):
                raise UsageError(f"{_about(tensor, model)}, which is a Git LFS pointer: run `git lfs pull`")
            if file.stat().st_size < offset + (size or 0) or (info.length or math.inf) < (size or 0):
                raise UsageError(f"{_about(tensor, model)}, which is truncated")
            if mappable:
                return np.asarray(np.memmap(stream, dtype, "r", offset, tuple(tensor.dims)))
            stream.seek(offset)
            raw = stream.read(size)
    except OSError as error:
        raise UsageError(f"{_about(tensor, model)}, which cannot be read: {error.strerror}") from None
    return numpy_helper.to_array(onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw))


def location_of(tensor: onnx.TensorProto) -> str:
    return {entry.key: entry.value for entry in tensor.external_data}.get("location", "")


def _about(tensor: onnx.TensorProto, model: Path | None) -> str:
    return f"{model or 'the model'} keeps '{tensor.name}' in the external data file '{location_of(tensor)}'"
