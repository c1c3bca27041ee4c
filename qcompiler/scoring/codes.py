"""How far an integer kernel's results are from the simulation's, in codes."""

from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array, Quant

_TIE = 0.02  # of a code: this near to halfway, either neighbour is right


@dataclass(frozen=True)
class Tolerance:
    """How many codes a kernel may be off: in its worst element, and on average."""

    largest: float = 1.0
    mean: float = 0.05

    def admits(self, errors: Array) -> bool:
        return not errors.size or bool(errors.max() <= self.largest + _TIE and errors.mean() <= self.mean)


def code_errors(unrounded: Array, actual: Array, quant: Quant) -> Array:
    """Each element's distance from the nearest code to `unrounded`. Both are real numbers on a per-tensor scale.

    Where the simulation has no number, as outside an op's domain, a kernel may give anything.
    """
    ideal = np.clip(unrounded.astype(np.float64), *quant.bounds) / quant.step
    got = np.nan_to_num(actual.astype(np.float64) / quant.step, nan=np.inf, posinf=np.inf)
    errors = np.minimum(abs(got - np.rint(ideal - _TIE)), abs(got - np.rint(ideal + _TIE)))
    return np.where(np.isfinite(unrounded) & (errors > _TIE), errors, 0.0)


def describe_errors(errors: Array) -> str:
    return f"off by {errors.mean():.3g} codes on average and {errors.max():.3g} at most"
