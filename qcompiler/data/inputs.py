"""What the source model takes, and checking samples against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler.ir import Array, Dim
from qcompiler.support.errors import UsageError, first_line, listing

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Input:
    """An input of the source model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[Dim, ...] | None
    channel_axis: int | None = None  # if it is an image
    index_limit: int | None = None  # if it indexes a table: the table's length
    spreads_infinity: bool = False  # whether an op sums its values before any makes -inf harmless, as for a mask
    takes_nan: bool = False  # whether the model looks for NaN in it, which then marks a missing value

    def fits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(isinstance(a, str) or a == b for a, b in zip(self.shape, shape))

    def takes(self, shape: Sequence[int]) -> bool:
        """Whether one sample may have this shape, which may leave out a batch axis of 1."""
        return self.fits(shape) or self.fits((1, *shape))

    @property
    def takes_any_batch(self) -> bool:
        """Whether its first axis is dynamic, and surely a batch rather than a length."""
        first = self.shape[0] if self.shape else None
        return isinstance(first, str) and (self.channel_axis is not None or "batch" in first.lower() or first == "N")

    @property
    def shape_text(self) -> str:
        return "[" + ", ".join("?" if str(dim).startswith("~") else str(dim) for dim in self.shape or ()) + "]"

    def shape_error(self, shape: Sequence[int], where: str) -> UsageError:
        problem = f"{where}: '{self.name}' has the shape {list(shape)}, but the model takes {self.shape_text}"
        if len(shape) >= 3:
            *batch, first, middle, last = shape
            for moved, have, want in (((last, first, middle), "NHWC", "NCHW"), ((middle, last, first), "NCHW", "NHWC")):
                if any(self.fits((*lead, *moved)) for lead in (batch, [1], [])):
                    return UsageError(f"{problem}: the arrays are {have} and the model is {want}. Transpose them.")
        return UsageError(problem)

    def conform(self, value: Any, where: str) -> Array:
        array = as_array(value, where)
        if not self.takes(array.shape):
            raise self.shape_error(array.shape, where)
        array = array if self.fits(array.shape) else array[None]
        wants_reals = self.dtype.kind not in "iub"
        if array.dtype.kind not in ("f" if wants_reals else "iub") and array.dtype != self.dtype:
            hint = ". Arrays are given as the model takes them, already normalized" if wants_reals else ""
            raise UsageError(f"{where}: '{self.name}' holds {array.dtype}, but the model takes {self.dtype}{hint}")
        with np.errstate(over="ignore"):
            result = array.astype(self.dtype, copy=False)
        # -inf is how masks are written.
        largest = np.fmax if self.takes_nan else np.maximum
        if self.dtype.kind == "f" and not largest.reduce(result, None, initial=0) < np.inf:
            raise UsageError(f"{where}: '{self.name}' holds NaN or infinity")
        if self.spreads_infinity and np.isneginf(result).any():
            raise UsageError(
                f"{where}: '{self.name}' holds -infinity, which only a mask may. "
                "If it is the log of zero, add a small floor before the log."
            )
        if not wants_reals and not np.array_equal(result, array):
            raise UsageError(f"{where}: '{self.name}' holds values that do not fit the model's {self.dtype}")
        return result


def as_array(value: Any, where: str) -> Array:
    try:
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{where} is not an array: {first_line(error)}") from None


def match_keys(keys: Sequence[str], model_inputs: Sequence[Input], where: str) -> dict[str, str]:
    """The key that holds each input. Other keys, such as labels, are ignored."""
    if len(model_inputs) == 1 and list(keys) == ["arr_0"]:  # what np.savez calls an unnamed array
        return {model_inputs[0].name: "arr_0"}
    for model_input in model_inputs:
        if model_input.name not in keys:
            advice = f"Its keys: {listing(map(repr, keys), 8) or 'none'}."
            raise UsageError(f"{where} has no key '{model_input.name}', which is an input of the model. {advice}")
    return {model_input.name: model_input.name for model_input in model_inputs}


def by_name(sample: Any, model_inputs: Sequence[Input], where: str) -> Feeds:
    """From a dict, an array for the only input, or a tuple in the inputs' order, which labels may follow."""
    if isinstance(sample, Mapping):
        values = [sample[key] for key in match_keys(list(sample), model_inputs, where).values()]
    else:
        values = list(sample) if isinstance(sample, tuple | list) else [sample]
    if len(values) < len(model_inputs):
        names = ", ".join(model_input.name for model_input in model_inputs)
        raise UsageError(f"{where} has {len(values)} arrays for the inputs {names}: give a dict, or an .npz, by name")
    return {
        model_input.name: as_array(value, f"{where}: '{model_input.name}'")
        for model_input, value in zip(model_inputs, values)
    }


def conform(sample: Any, model_inputs: Sequence[Input], where: str) -> Feeds:
    """One sample, as checked feeds."""
    arrays = by_name(sample, model_inputs, where)
    return {model_input.name: model_input.conform(arrays[model_input.name], where) for model_input in model_inputs}
