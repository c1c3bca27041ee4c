"""Boxes with classes and scores, and suppressing those that repeat a better one."""

from dataclasses import dataclass, replace

import numpy as np

from qcompiler.ir import Array

# As detectors are usually evaluated.
_LEAST_SCORE, _SAME_OBJECT, _MOST_CANDIDATES, MOST_DETECTIONS = 0.001, 0.7, 1000, 100
_AT_ONCE = 48  # boxes whose overlaps are found together


@dataclass(frozen=True)
class Candidates:
    """What NMS chooses from, the best first."""

    places: Array  # in the flattened table of scores
    scores: Array
    owners: Array  # the detection that each became, or was suppressed by; -1 for none
    anchor_corners: Array
    classes: int

    def corners_at(self, places: Array) -> Array:
        return np.asarray(self.anchor_corners[places // self.classes])


@dataclass(frozen=True)
class Detections:
    corners: Array  # left, top, right and bottom, in fractions of the input
    classes: Array
    scores: Array  # falling
    candidates: Candidates | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def only(self, rows: Array) -> "Detections":
        return Detections(self.corners[rows], self.classes[rows], self.scores[rows])

    def best_first(self) -> "Detections":
        order = np.argsort(-self.scores, kind="stable")
        return self.only(order[self.scores[order] > _LEAST_SCORE][:MOST_DETECTIONS])


def from_centres(boxes: Array) -> Array:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def overlaps(first: Array, second: Array) -> Array:
    """Intersection over union, for each pair."""
    width, height = (
        np.maximum(
            np.minimum.outer(first[:, end], second[:, end]) - np.maximum.outer(first[:, start], second[:, start]), 0
        )
        for start, end in ((0, 2), (1, 3))
    )
    shared, areas = width * height, [(boxes[:, 2:] - boxes[:, :2]).clip(0).prod(-1) for boxes in (first, second)]
    return np.asarray(shared / (areas[0][:, None] + areas[1] - shared + 1e-12))


def suppressed(anchor_corners: Array, table: Array) -> Detections:
    """From a box and a row of scores for each anchor. A box may be found as several classes."""
    rows, classes = np.unravel_index(places := _best_places(table), table.shape)
    corners, scores = anchor_corners[rows], table[rows, classes]
    owners, kept = np.full(len(rows), -1), list[int]()
    while len(rivals := np.flatnonzero(owners < 0)) and len(kept) < MOST_DETECTIONS:
        leading, left = rivals[:_AT_ONCE], np.ones(len(rivals), bool)
        same = overlaps(corners[leading], corners[rivals]) > _SAME_OBJECT
        same &= classes[leading, None] == classes[rivals]
        np.fill_diagonal(same, True)
        for place, (best, row) in enumerate(zip(leading.tolist(), same)):
            if left[place] and len(kept) < MOST_DETECTIONS:
                row &= left
                left ^= row
                owners[rivals[row]] = len(kept)
                kept.append(best)
    found = Detections(corners, classes, scores).only(np.array(kept, int))
    return replace(found, candidates=Candidates(places, scores, owners, anchor_corners, table.shape[1]))


def _best_places(scores: Array) -> Array:
    places = np.flatnonzero(scores > _LEAST_SCORE)
    values = scores.ravel()[places]
    if len(places) > _MOST_CANDIDATES:
        places = places[values >= np.partition(values, -_MOST_CANDIDATES)[-_MOST_CANDIDATES]]
    order = np.argsort(-scores.ravel()[places], kind="stable")[:_MOST_CANDIDATES]
    return np.asarray(places[order])
