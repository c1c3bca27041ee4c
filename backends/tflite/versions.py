"""Operator versions, and the oldest runtime that has each. A true version makes an old runtime refuse cleanly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from qcompiler.backends.tflite.program import Operator, Slot

Release = tuple[int, int]
OLDEST: Release = (2, 14)  # the oldest that the rules were tried on
RECENT: Release = (2, 21)  # for kernels that OLDEST lacks, and whose own first release is not on record
# An operator version that came with RECENT. A runtime resolves every version that a file lists, used or not, so
# listing this one makes an older runtime refuse the file at load, where the file's own operators would not.
RECENT_MARKER = ("SQRT", 2)


@dataclass(frozen=True, kw_only=True)
class Versions:
    """An operator's version is the highest that any of these fields gives it."""

    int8: int = 1
    int16: int = 1
    usual: int = 1  # for any other type
    special: Callable[[Operator], int | None] | None = None  # for a version that options or ranks decide
    releases: Mapping[int, Release] = field(default_factory=dict)  # of the versions newer than OLDEST
    recent_types: tuple[str, ...] = ()  # those whose kernels came after OLDEST
    recent_form: Callable[[Operator], bool] | None = None  # whether only kernels after OLDEST get it right
    data: int = 0  # the input whose type counts
    types: Mapping[str, int] = field(default_factory=dict)  # for other types that have a version of their own
    ranks: Mapping[int, int] = field(default_factory=dict)  # the version from each of these output ranks on


_TABLE: dict[str, Versions] = {}


def declare(codes: str, versions: Versions) -> None:
    """Called beside the lowering that writes these operators. One that is not declared is always version 1."""
    _TABLE.update(dict.fromkeys(codes.split(), versions))


def operand(operator: Operator, position: int = 0) -> Slot:
    slot = operator.inputs[position]
    assert slot is not None
    return slot


def version(operator: Operator) -> int:
    row = _TABLE.get(operator.code)
    if row is None:
        return 1
    dtype = operand(operator, row.data).dtype
    by_type = row.int8 if dtype == np.int8 else row.int16 if dtype == np.int16 else row.usual
    by_rank = [number for rank, number in row.ranks.items() if len(operator.outputs[0].shape) >= rank]
    return max(by_type, row.types.get(dtype.name, 1), *by_rank, (row.special and row.special(operator)) or 1)


def oldest_runtime(operator: Operator) -> Release:
    row = _TABLE.get(operator.code, Versions())
    if row.recent_types and operand(operator, row.data).dtype.name in row.recent_types:
        return RECENT
    if row.recent_form and row.recent_form(operator):
        return RECENT
    return row.releases.get(version(operator), OLDEST)
