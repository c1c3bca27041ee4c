"""What ONNX and ONNX Runtime say about an op."""

from functools import cache
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

# The newest at which ONNX Runtime runs QuantizeLinear and DequantizeLinear. The passes' ops mean the same in both.
OPSET = 27 if tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32) else 26
_INLINED = {"HardSwish": "HardSigmoid"}  # ONNX Runtime runs these as functions, with the kernel of another op


@cache
def schema(op: str, opset: int | None = None) -> onnx.defs.OpSchema | None:
    """The op's definition at an opset, by default the newest."""
    try:
        found = onnx.defs.get_schema(op, opset or onnx.defs.onnx_opset_version())
    except onnx.defs.SchemaError:
        return None
    return None if found.deprecated else found


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == onnx.AttributeProto.STRING:
        return value.decode(errors="replace")
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return onnx.numpy_helper.to_array(value) if attribute.type == onnx.AttributeProto.TENSOR else value


@cache
def defaults(op: str) -> dict[str, Any]:
    found = schema(op)
    attributes = found.attributes.items() if found else ()
    return {name: attribute_value(spec.default_value) for name, spec in attributes if spec.default_value.name}


@cache
def type_name(dtype: np.dtype[Any]) -> str:
    """As schemas spell it: `tensor(float)`."""
    return f"tensor({onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()})"


@cache
def runtime_kernels() -> dict[str, list[tuple[range, dict[str, list[str]]]]]:
    """ONNX Runtime's CPU kernels: for each op, opsets and the types allowed for each type parameter."""
    kernels: dict[str, list[tuple[range, dict[str, list[str]]]]] = {}
    for kernel in runtime.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            first, last = kernel.version_range
            last = first if last == 2**31 - 1 else last  # an open range does not cover an op's later versions
            kernels.setdefault(kernel.op_name, []).append((range(first, last + 1), kernel.type_constraints))
    return kernels


def has_kernel(op: str) -> bool:
    """Whether ONNX Runtime runs the op at the IR's opset, on any types."""
    found = schema(op, OPSET)
    kernels = runtime_kernels().get(_INLINED.get(op, op), ())
    return found is not None and any(found.since_version in opsets for opsets, _ in kernels)


@cache
def runs(op: str, opset: int, inputs: tuple[np.dtype[Any] | None, ...], outputs: tuple[np.dtype[Any], ...]) -> bool:
    """Whether the op is defined for these types at this opset, and ONNX Runtime has a kernel for them."""
    found = schema(op, opset)
    if found is None:
        return False
    bound = [
        (formals[min(position, len(formals) - 1)], type_name(dtype))
        for formals, dtypes in ((found.inputs, inputs), (found.outputs, outputs))
        for position, dtype in enumerate(dtypes)
        if dtype is not None
    ]
    return all(name in formal.types for formal, name in bound) and any(
        found.since_version in opsets and all(name in allowed.get(formal.type_str, [name]) for formal, name in bound)
        for opsets, allowed in runtime_kernels().get(_INLINED.get(op, op), ())
    )
