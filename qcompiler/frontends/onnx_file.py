"""Reading an ONNX model, with its large constants taken out of the proto."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from qcompiler._errors import CompileError, UsageError, first_line
from qcompiler.ir.exporter import Exported
from qcompiler.ir.quant import Array
from qcompiler.ir.sessions import is_large, placeholder

OLDEST_OPSET = 7
_NOT_ONNX = {
    (0, b"version https://git-lfs"): "a Git LFS pointer, not the model itself: run `git lfs pull`",
    (4, b"TFL3"): "a TFLite file; qcompile reads ONNX. To look inside it, use `qcompile inspect`",
    (0, b"PK\x03\x04"): "a zip archive, such as a PyTorch checkpoint; export it to ONNX or with torch.export to .pt2",
}


@dataclass(frozen=True)
class Source(Exported):
    """The user's model, as it was given."""

    @property
    def opset(self) -> int:
        return max((o.version for o in self.model.opset_import if o.domain in ("", "ai.onnx")), default=OLDEST_OPSET)


def read_onnx(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            head = file.read(64)
        for (offset, magic), kind in _NOT_ONNX.items():
            if head[offset:].startswith(magic):
                raise UsageError(f"{path} is {kind}")
        if not head:
            raise UsageError(f"{path} is empty")
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        raise UsageError(f"{path} is truncated, or is not an ONNX model") from None
    return from_proto(model, path.parent, str(path))


def from_proto(model: onnx.ModelProto, folder: Path | None = None, name: str = "the model") -> Source:
    """`model` is left unchanged. `folder` holds its external data."""
    if not model.graph.output:
        raise UsageError(f"{name} has no graph outputs: it is truncated, or is not an ONNX model")
    skeleton, arrays = onnx.ModelProto(), {}
    _copy_fields(model, skeleton, "graph")
    _copy_fields(model.graph, skeleton.graph, "initializer", "node")
    constants = [(tensor.name, tensor) for tensor in model.graph.initializer]
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            constants.append((node.output[0], node.attribute[0].t))
        else:
            skeleton.graph.node.append(node)
    for tensor_name, tensor in constants:
        array = _read_tensor(tensor, folder, name)
        if is_large(array):
            arrays[tensor_name] = array
        stub = placeholder(tensor_name, array) if is_large(array) else numpy_helper.from_array(array, tensor_name)
        skeleton.graph.initializer.append(stub)
    for tensor in external_data_helper._get_all_tensors(skeleton):  # what is left is inside bodies and attributes
        if tensor.name not in arrays and external_data_helper.uses_external_data(tensor):
            tensor.CopyFrom(numpy_helper.from_array(_read_tensor(tensor, folder, name), tensor.name))
    frozen = {tensor_name for tensor_name, _ in constants}
    del skeleton.graph.input[:]
    skeleton.graph.input.extend(info for info in model.graph.input if info.name not in frozen)
    skeleton.ir_version = max(skeleton.ir_version, 4)  # before it, every initializer had to be an input
    if skeleton.functions:
        try:
            skeleton = onnx.inliner.inline_local_functions(skeleton, convert_version=True)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise UsageError(f"the functions in {name} cannot be inlined: {first_line(error)}") from None
    source = Source(skeleton, arrays)
    if source.opset < OLDEST_OPSET and any(
        onnx.defs.has(n.op_type) and _changed(n.op_type) for n in skeleton.graph.node
    ):
        raise CompileError(f"{name} has opset {source.opset}; export it again with opset {OLDEST_OPSET} or newer")
    return source


def _changed(op: str) -> bool:
    """Whether the op at the oldest opset that we read may mean something else than before it."""
    return onnx.defs.has(op, OLDEST_OPSET) and onnx.defs.get_schema(op, OLDEST_OPSET).since_version > 1


def _copy_fields(
    source: onnx.ModelProto | onnx.GraphProto, copy: onnx.ModelProto | onnx.GraphProto, *skip: str
) -> None:
    kept = {field.name: value for field, value in source.ListFields() if field.name not in skip}
    copy.MergeFrom(type(source)(**kept))


def _read_tensor(tensor: onnx.TensorProto, folder: Path | None, name: str) -> Array:
    try:
        if not external_data_helper.uses_external_data(tensor):
            return numpy_helper.to_array(tensor)
        return _map_external(tensor, folder, name)
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"the constant '{tensor.name}' in {name} is damaged: {first_line(error)}") from None


def _map_external(tensor: onnx.TensorProto, folder: Path | None, name: str) -> Array:
    info = external_data_helper.ExternalDataInfo(tensor)
    about = f"{name} keeps '{tensor.name}' in the external data file '{info.location}'"
    if folder is None:
        raise UsageError(f"{about}: pass the model's path, or load it with its data")
    # Links are followed: model caches are made of them. It is the recorded location that must stay inside.
    if Path(info.location).is_absolute() or ".." in Path(info.location).parts:
        raise UsageError(f"{about}, which points outside the model's folder")
    file, dtype = folder / info.location, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if not file.is_file():
        raise UsageError(f"{about}, which is missing from {folder.resolve()}")
    if file.stat().st_size < (info.offset or 0) + (info.length or 0):
        raise UsageError(f"{about}, which is truncated")
    if dtype.isbuiltin != 1 or 0 in tensor.dims:  # packed types need unpacking
        return numpy_helper.to_array(tensor, str(folder))
    return np.asarray(np.memmap(file, dtype, "r", info.offset or 0, tuple(tensor.dims)))
