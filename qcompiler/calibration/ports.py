"""What the source model takes, and checking samples against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler._errors import UsageError, nearest
from qcompiler.ir import Array, Dim

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Port:
    """An input of the source model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[Dim, ...] | None
    channel_axis: int | None = None  # if it is an image
    index_limit: int | None = None  # if it indexes a table: the table's length

    def fits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(isinstance(a, str) or a == b for a, b in zip(self.shape, shape))

    @property
    def shape_text(self) -> str:
        return "[" + ", ".join("?" if str(dim).startswith("~") else str(dim) for dim in self.shape or ()) + "]"

    def misfit(self, shape: Sequence[int], where: str) -> UsageError:
        problem = f"{where}: '{self.name}' has the shape {list(shape)}, but the model takes {self.shape_text}"
        if len(shape) >= 3:
            *batch, first, middle, last = shape
            for moved, have, want in (((last, first, middle), "NHWC", "NCHW"), ((middle, last, first), "NCHW", "NHWC")):
                if any(self.fits((*lead, *moved)) for lead in (batch, [1], [])):
                    return UsageError(f"{problem}: the arrays are {have} and the model is {want}. Transpose them.")
        return UsageError(problem)

    def conform(self, value: Any, where: str) -> Array:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        if not self.fits(array.shape):
            if not self.fits((1, *array.shape)):
                raise self.misfit(array.shape, where)
            array = array[None]
        wants_reals = self.dtype.kind not in "iub"
        if array.dtype.kind not in ("f" if wants_reals else "iub") and array.dtype != self.dtype:
            hint = ". Arrays are given as the model takes them, already normalized" if wants_reals else ""
            raise UsageError(f"{where}: '{self.name}' holds {array.dtype}, but the model takes {self.dtype}{hint}")
        result = array.astype(self.dtype, copy=False)
        if wants_reals and (np.isnan(result).any() or np.isposinf(result).any()):  # -inf is how masks are written
            raise UsageError(f"{where}: '{self.name}' holds NaN or infinity")
        if not wants_reals and not np.array_equal(result, array):
            raise UsageError(f"{where}: '{self.name}' holds values that do not fit the model's {self.dtype}")
        return result


def match_keys(keys: Sequence[str], ports: Sequence[Port], where: str) -> dict[str, str]:
    """The key that holds each input. Other keys, such as labels, are ignored."""
    if len(ports) == 1 and list(keys) == ["arr_0"]:  # what np.savez calls an unnamed array
        return {ports[0].name: "arr_0"}
    for port in ports:
        if port.name not in keys:
            raise UsageError(
                f"{where} has no key '{port.name}', which is an input of the model. {nearest(port.name, keys)}"
            )
    return {port.name: port.name for port in ports}


def conform(sample: Any, ports: Sequence[Port], where: str) -> Feeds:
    """A dict, an array for the only input, or a tuple of arrays in the inputs' order, as checked feeds."""
    if isinstance(sample, Mapping):
        keys = match_keys(list(sample), ports, where)
        values = [sample[keys[port.name]] for port in ports]
    else:
        values = list(sample) if isinstance(sample, tuple | list) else [sample]
    if len(values) != len(ports):
        names = ", ".join(port.name for port in ports)
        raise UsageError(f"{where} has {len(values)} arrays for the inputs {names}: give a dict, or an .npz, by name")
    return {port.name: port.conform(value, where) for port, value in zip(ports, values)}
