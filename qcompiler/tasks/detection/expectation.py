"""The average precision to expect without labels.

Each of the source's detections is an object with its score as the chance, and with edges a little elsewhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array
from qcompiler.tasks.detection.boxes import MOST_DETECTIONS, Candidates, Detections

# How far a true edge lies from a detector's, in the box's own size: matches overlap by about 0.8, and sure ones more.
_EDGE_ERROR_UNSURE, _EDGE_ERROR_SURE = 0.1, 0.03


@dataclass(frozen=True)
class Chances:
    scores: Array
    hits: Array  # for each detection, the chance that it fits an object, over COCO's thresholds
    objects: float


def expected_average_precision(pictures: Sequence[Chances]) -> float:
    """With all classes on one curve, which is far steadier on few pictures than a mean over classes."""
    scores, hits = np.concatenate([p.scores for p in pictures]), np.concatenate([p.hits for p in pictures])
    hits, objects = hits[np.argsort(-scores, kind="stable")], sum(picture.objects for picture in pictures)
    return 100 * float(hits @ (hits.cumsum() / np.arange(1, len(hits) + 1))) / objects if objects else np.nan


def chances_by_overlap(found: Detections, source: Detections) -> Chances:
    """Each detection claims the object that it fits best."""
    objects = _objects(source)
    rows, columns = np.nonzero(found.classes[:, None] == source.classes)
    fits = np.zeros((len(found), len(source)))
    fits[rows, columns] = _fits(found.corners[rows], objects.only(columns))
    unclaimed, hits = objects.scores.copy(), np.zeros(len(found))
    for row in np.flatnonzero(fits.any(1)):
        best = np.argmax(fits[row] * unclaimed)
        hits[row], unclaimed[best] = fits[row, best] * unclaimed[best], 0
    return Chances(found.scores, hits, float(source.scores.sum()))


def chances_by_anchor(found: Detections, source: Detections) -> Chances:
    """Each object keeps the anchors that the source has for it, and any of them may be the one that survives NMS.

    Which does, and whether a neighbour is suppressed, are near ties. They flip both ways, and would count as losses.
    """
    ours, theirs = found.candidates, source.candidates
    if not (ours and theirs and ours.anchor_corners.shape == theirs.anchor_corners.shape):
        return chances_by_overlap(found, source)
    objects, (places, owners, shares) = _objects(source), _voters(theirs)
    fits = np.bincount(owners, shares * _fits(ours.corners_at(places), objects.only(owners)), len(source))
    # An object's score is that of its best anchor. Without one among the candidates it is lost.
    _, voters, ranks = np.intersect1d(places, ours.places, assume_unique=True, return_indices=True)
    best = np.full(len(source), len(ours.places))
    np.minimum.at(best, owners[voters], ranks)
    hits = np.zeros(len(ours.places) + 1)
    hits[best] = fits * objects.scores
    survivors = np.flatnonzero(ours.owners >= 0)[np.unique(ours.owners[ours.owners >= 0], return_index=True)[1]]
    shown = np.union1d(best[best < len(ours.places)], np.setdiff1d(survivors, ranks))[:MOST_DETECTIONS]
    return Chances(ours.scores[shown], hits[shown], float(source.scores.sum()))


def _voters(candidates: Candidates) -> tuple[Array, Array, Array]:
    """The places of those that belong to a detection, that detection, and their shares of its scores."""
    owned = candidates.owners >= 0
    owners, scores = candidates.owners[owned], candidates.scores[owned]
    return candidates.places[owned], owners, scores / np.bincount(owners, scores)[owners]


def _objects(source: Detections) -> Detections:
    """Where each is, by all of its boxes, and the chance that it can be found."""
    corners = source.corners
    if source.candidates:
        places, owners, shares = _voters(source.candidates)
        corners = np.zeros(corners.shape)
        np.add.at(corners, owners, shares[:, None] * source.candidates.corners_at(places))
    has_area = (corners[:, 2:] > corners[:, :2]).all(1)  # or else nothing fits it, in the source either
    return Detections(corners, source.classes, source.scores.astype(np.float64).clip(0, 1) * has_area)


def _fits(corners: Array, objects: Detections) -> Array:
    """Pair by pair, the share of COCO's thresholds that a box passes."""
    sides = np.tile((objects.corners[:, 2:] - objects.corners[:, :2]).clip(1e-6), 2)
    shifts = (abs(corners - objects.corners) / sides).clip(max=10)
    error = np.interp(objects.scores, [0, 1], [_EDGE_ERROR_UNSURE, _EDGE_ERROR_SURE])[:, None]
    # The mean distance from a true edge, if the source's own error has Laplace's distribution.
    overlap = np.exp(-np.einsum("pe->p", shifts + error * np.exp(-np.minimum(shifts / error, 50))))
    return np.asarray(np.clip((overlap - 0.475) / 0.5, 0, 1))
