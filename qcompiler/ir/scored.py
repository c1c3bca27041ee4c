"""The tensors that tell how well a graph's outputs survived, as their parts and columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qcompiler.ir.quant import Array


@dataclass(frozen=True, eq=False)
class Part:
    tensor: str  # where it is made
    op: str
    width: int = 1  # its number of columns
    gains: Array | None = None  # of its columns, where these and not the data tell which are alike
    rectified: bool = False  # the data still tells for the columns that often fire


@dataclass(frozen=True, eq=False)
class Scored:
    """A tensor to compare. `labels`, broadcast to its shape, give each element's column, counted through all parts."""

    name: str
    parts: tuple[Part, ...]
    labels: Array
    class_axis: int | None = None
    logits: bool = False  # it may be, and then means the same whatever is added to a whole row
    centre_rows: bool = False  # this is the view that takes it for logits
    trusts_variation: bool = True  # False where the inputs are guesses, on which a sound output may hardly vary

    @staticmethod
    def whole(name: str) -> "Scored":
        return Scored(name, (Part(name, ""),), np.zeros((), np.int32))

    @cached_property
    def owners(self) -> Array:
        """Each column's index in `parts`."""
        return np.repeat(np.arange(len(self.parts)), [part.width for part in self.parts])

    @cached_property
    def views(self) -> tuple["Scored", ...]:
        """The ways to score it. A last layer may give logits or measurements, so it is scored as both."""
        return (self, replace(self, centre_rows=True)) if self.logits else (self,)
