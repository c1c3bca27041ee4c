"""How far a figure may be from the one that endless samples would give."""

import math
from collections.abc import Callable, Sequence

import numpy as np

_NORMAL, _ONE_SIDED = 1.96, 1.645  # for 95%
# An estimate takes the source's confidence at its word. This is the standard deviation of the log of what that costs.
_MISCALIBRATION = 0.35
_FINEST = 0.5  # points; nobody needs a drop more exactly than this


def standard_error(figure: Callable[[Sequence[int]], float], count: int, folds: int) -> float:
    """By the jackknife, of a figure of some of `count` samples. It needs no mean of samples, which mAP is not."""
    folds = min(folds, count)
    if folds < 2:
        return 0.0
    values = np.array([figure([i for i in range(count) if i % folds != fold]) for fold in range(folds)])
    values = values[np.isfinite(values)]
    return float(math.sqrt(folds - 1) * values.std() * _student(folds - 1) / _NORMAL) if len(values) else 0.0


def half_interval(figure: Callable[[Sequence[int]], float], count: int, folds: int) -> float:
    """At 95%."""
    return _NORMAL * standard_error(figure, count, folds)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by the first terms of its series."""
    return _NORMAL + 2.37 / freedom + 2.82 / freedom**2


def measured_interval(drop: float, error: float, decisions: float) -> tuple[float, float]:
    """One more decision might have gone either way, so that samples on which nothing differs do not look certain."""
    reach = _NORMAL * math.hypot(error, 100 / max(decisions, 1))
    return max(drop - reach, -100.0), min(drop + reach, 100.0)


def estimated_interval(drop: float, error: float, spread: float, count: int) -> tuple[float, float]:
    """Losses are skewed, so it is even on a log scale. `spread` is one sample's deviation over the mean."""
    if 2 * drop < error:  # gains on some samples hide the losses on others, and a multiple of nothing bounds nothing
        return 0.0, min((drop + _NORMAL * error) * math.exp(_NORMAL * _MISCALIBRATION), 100.0)
    factor = math.exp(min(_NORMAL * math.sqrt(spread**2 / count + _MISCALIBRATION**2), 10))
    return drop / factor, min(drop * factor, 100.0)


def luck(spread: float, count: int) -> float:
    """How many times too low an estimate is, once in twenty."""
    return math.exp(_ONE_SIDED * spread / math.sqrt(count))


def flattery(fitted_gain: float, held_out: int, count: int) -> float:
    """How many times too low an estimate is because ranges and roundings were fitted to the other samples."""
    return 1 + (fitted_gain - 1) * max(1 - held_out / max(count, 1), 0)


def samples_to_measure(drop: float, bar: float, error: float, count: int, decisions: float) -> int:
    """With labels, to tell which side of the bar a drop is on. `error` is that of `count` samples."""
    wanted = max(abs(drop - bar), _FINEST) / _NORMAL
    return _rounded_up(count * max((error / wanted) ** 2, 100 / max(decisions, 1) / wanted))


def samples_to_estimate(drop: float, bar: float, spread: float) -> int | None:
    """Without labels. None if the drop is too near the bar for any number."""
    room = (math.log(drop / bar) / _NORMAL) ** 2 - _MISCALIBRATION**2 if drop > 0 and bar > 0 else 0
    return _rounded_up(spread**2 / room) if room > _MISCALIBRATION**2 / 4 else None


def _rounded_up(count: float) -> int:
    unit = 10 ** max(math.floor(math.log10(max(count, 1))) - 1, 1)
    return int(math.ceil(count / unit) * unit)
