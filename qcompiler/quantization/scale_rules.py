"""Holding scales to the ones that a target's hardware has."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from qcompiler.ir import Array, Quant
from qcompiler.support.errors import CompileError
from qcompiler.target.rules import ScaleRule


def allowed(scales: ArrayLike, rule: ScaleRule | None) -> Array:
    """What the rule puts in place of each of these scales."""
    wanted = np.asarray(scales, np.float32)
    if rule is None or not np.isfinite(wanted).all():  # the caller names the tensor that holds NaN
        return wanted
    chosen = np.asarray(rule(wanted), np.float32)
    if chosen.shape != wanted.shape or not (np.isfinite(chosen) & (chosen > 0)).all():
        raise CompileError("the target's rule for scales must give one positive number for each scale that it gets")
    if not np.allclose(rule(chosen), chosen, 1e-6, 0):
        raise CompileError("the target's rule for scales must leave alone a scale that it gave itself")
    return chosen


def obeys(quant: Quant, rule: ScaleRule | None) -> bool:
    return rule is None or bool(np.allclose(allowed(quant.scale, rule), quant.scale, 1e-6, 0))


def with_allowed_scale(quant: Quant, scale: ArrayLike, rule: ScaleRule | None) -> Quant:
    """The zero point stays, so a coarser scale leaves as much more room on each side."""
    return replace(quant, scale=allowed(scale, rule))
