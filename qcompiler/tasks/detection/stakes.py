"""What an error in a detector's output costs: only confident boxes count, and each by its size."""

from collections.abc import Callable

import numpy as np

from qcompiler.ir import Array

_NUDGE = 1e-2
_SMALLEST_SIDE = 0.03  # of the picture
# Moving a box's edges by this share of its sides costs as much mAP as noise that is as loud as the scores.
_RUINOUS_SHIFT = 0.25


def box_stakes(columns: Array, corners: Callable[[Array], Array], confidence: Array) -> Array:
    """For each anchor's four `columns`, in whatever units `corners` reads them."""
    boxes = corners(columns)
    sides = np.tile(np.maximum(boxes[:, 2:] - boxes[:, :2], _SMALLEST_SIDE), 2)
    moved = [np.linalg.norm((corners(columns + nudge) - boxes) / sides, axis=1) for nudge in _NUDGE * np.eye(4)]
    return np.asarray(np.stack(moved, 1) / _NUDGE / _RUINOUS_SHIFT * confidence[:, None], np.float32)


def loudness(confidence: Array, samples: int) -> float:
    """What stakes are divided by, from the anchors of a few samples."""
    return max(float(np.sqrt(np.square(confidence).sum() / samples)), 0.1)
