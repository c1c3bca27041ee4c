"""The arrays of a C file, and the calls that read and write them."""

import numpy as np

from qcompiler.backend import Array, CompileError, Quant, Tensor

_C_TYPES = {"float32": "float", "int8": "int8_t", "int32": "int32_t"}


def quant_of(tensor: Tensor) -> Quant:
    assert tensor.quant is not None, "the target is integer-only, so every kernel's operands have a scale"
    return tensor.quant


class Program:
    """Arrays are numbered, so no name from the model becomes an identifier."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self._arrays: dict[Tensor, str] = {}

    def array(self, tensor: Tensor) -> str:
        """The name of the array that holds a tensor: a constant's codes, or room for an activation."""
        if tensor.stored_dtype.name not in _C_TYPES:
            raise CompileError(f"c-int8 cannot hold '{tensor.name}' as {tensor.stored_dtype}. Try --io int8.")
        if tensor not in self._arrays:
            room = f"static {_C_TYPES[tensor.stored_dtype.name]} {{}}[{tensor.typical_size}];"
            self._arrays[tensor] = self._declare(room) if tensor.value is None else self.table(tensor.value)
        return self._arrays[tensor]

    def table(self, values: Array) -> str:
        numbers = ", ".join(map(repr, np.ravel(values).tolist()))
        return self._declare(f"static const {_C_TYPES[values.dtype.name]} {{}}[] = {{{numbers}}};")

    def call(self, kernel: str, *arguments: Tensor | str | int) -> str:
        """A quantized tensor is passed as its array, then its scale and zero point."""
        return f"{kernel}({', '.join(map(self._argument, arguments))});"

    def _argument(self, value: Tensor | str | int) -> str:
        if not isinstance(value, Tensor):
            return str(value)
        quant = value.quant
        return self.array(value) + (f", (Quant){{{quant.step!r}, {int(quant.zero_point)}}}" if quant else "")

    def _declare(self, declaration: str) -> str:
        name = f"t{len(self.declarations)}"
        self.declarations.append(declaration.replace("{}", name, 1))
        return name
