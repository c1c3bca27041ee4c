"""Reading any ONNX file. A node's tensors are shown as the Q/DQ nodes around it store them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from qcompiler.backend import Array, FileContents, FileNode, FileTensor, Quant, read_onnx

_IR_VERSION_TAG = b"\x08"  # the format has no magic number, but every writer starts with this field
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_PAIR = ("QuantizeLinear", "DequantizeLinear")


def is_onnx(head: bytes) -> bool:
    return head.startswith(_IR_VERSION_TAG)


def read(path: Path) -> FileContents:
    source = read_onnx(path)
    model = source.model
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):  # types are only for show
        model = onnx.shape_inference.infer_shapes(model)
    tensors = _Tensors(model.graph, source.arrays)
    facts = {
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "opset": ", ".join(f"{entry.domain} {entry.version}".strip() for entry in model.opset_import),
        "metadata": ", ".join(entry.key for entry in model.metadata_props),
    }
    inputs, outputs = ([tensors.own(info.name) for info in side] for side in (model.graph.input, model.graph.output))
    return FileContents(inputs, outputs, [tensors.node(proto) for proto in tensors.protos], facts)


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield from _graphs(attribute.g)


def _declared(info: onnx.ValueInfoProto) -> FileTensor:
    kind = info.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name if kind.elem_type else "?"
    sizes = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or "?" for d in kind.shape.dim
    )
    return FileTensor(info.name, dtype, tuple(sizes) if kind.HasField("shape") else None)


class _Tensors:
    def __init__(self, main: onnx.GraphProto, arrays: Mapping[str, Array]) -> None:
        graphs = list(_graphs(main))
        self.protos = [node for graph in graphs for node in graph.node]
        self.known = {info.name: _declared(info) for g in graphs for info in (*g.value_info, *g.input, *g.output)}
        for name, constant in ((each.name, each) for graph in graphs for each in graph.initializer):
            value = arrays[name] if name in arrays else onnx.numpy_helper.to_array(constant)
            self.known[name] = FileTensor(name, value.dtype.name, value.shape, value=value)
        self.dequantized: dict[str, FileTensor] = {}  # the codes behind each real tensor that a DQ writes
        self.quantized: dict[str, FileTensor] = {}  # and those after each that a Q reads
        for proto in self.protos:
            if proto.op_type in _PAIR and len(proto.input) > 1 and proto.output:
                self._read_conversion(proto)
            elif proto.op_type.startswith("QLinear") or proto.op_type == "QGemm":
                self._read_integer_op(proto)
        self._read_folded_weights()

    def own(self, name: str) -> FileTensor:
        return self.known.get(name) or FileTensor(name, "?", None)

    def node(self, proto: onnx.NodeProto) -> FileNode:
        inputs = [self.dequantized.get(name) or self.own(name) for name in proto.input if name]
        outputs = [self.quantized.get(name) or self.own(name) for name in proto.output if name]
        if proto.op_type in _PAIR and proto.output:
            inputs, outputs = inputs[:1], [self.dequantized.get(proto.output[0]) or self.own(proto.output[0])]
        name = proto.name or next(iter(proto.output), proto.op_type)
        return FileNode(name, proto.op_type, inputs, outputs, proto.op_type in _WEIGHTED and len(inputs) > 1)

    def _coded(self, name: str, scale_name: str, zero_name: str, axis: int) -> FileTensor:
        """The tensor with these parameters. Its own are the first that any node gives it."""
        codes, scale, zero = self.own(name), self.own(scale_name).value, self.own(zero_name).value
        if scale is None or not scale.size or (zero_name and (zero is None or zero.size not in (1, scale.size))):
            return codes  # scaled at run time
        dtype = codes.dtype if zero is None else zero.dtype.name
        if "int" not in dtype:
            return codes
        storage = dtype.replace("int4", "int8").replace("int2", "int8")
        quant = Quant.of(scale, 0 if zero is None else zero.astype(np.int64), storage, axis if scale.size > 1 else None)
        coded = replace(codes, dtype=dtype, quant=quant)
        self.known[name] = codes if codes.quant else coded
        return coded

    def _read_conversion(self, proto: onnx.NodeProto) -> None:
        (source, scale, zero, *_), result = [*proto.input, ""], proto.output[0]
        axis = next((attribute.i for attribute in proto.attribute if attribute.name == "axis"), 1)
        if proto.op_type == "QuantizeLinear":
            self.quantized[source] = replace(self._coded(result, scale, zero, axis), name=source)
        else:
            self.dequantized[result] = replace(self._coded(source, scale, zero, axis), name=result)

    def _read_folded_weights(self) -> None:
        """Codes that are cast to float and multiplied by their scales."""
        casts = {p.output[0]: self.own(p.input[0]) for p in self.protos if p.op_type == "Cast" and p.input and p.output}
        for proto in (p for p in self.protos if p.op_type == "Mul" and len(p.input) == 2 and p.output):
            codes, scale = casts.get(proto.input[0]), self.own(proto.input[1]).value
            if codes and codes.value is not None and codes.dtype == "int8" and scale is not None and scale.size:
                axis = codes.value.ndim - scale.ndim if scale.size > 1 else None
                if axis is None or (axis >= 0 and scale.size == len(scale) == codes.value.shape[axis]):
                    quant = Quant.of(scale, 0, np.int8, axis)
                    self.dequantized[proto.output[0]] = replace(codes, name=proto.output[0], quant=quant)

    def _read_integer_op(self, proto: onnx.NodeProto) -> None:
        """These list a scale and a zero point after each 8-bit operand, and one more pair for the output."""
        names = list(proto.input)
        for position, (scale, zero) in enumerate(zip(names, names[1:])):
            if self.own(scale).dtype == "float32" and self.own(scale).value is not None:
                follows_zero_point = position < 1 or (position > 1 and self.own(names[position - 2]).dtype == "float32")
                operand = not follows_zero_point and self.own(names[position - 1]).dtype != "int32"
                self._coded(names[position - 1] if operand else proto.output[0], scale, zero, 0)
