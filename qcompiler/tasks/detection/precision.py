"""Average precision: COCO's against boxes, and what to expect of it from the source's confidence."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler.ir import Array
from qcompiler.tasks.detection.boxes import MOST_DETECTIONS, Detections

# How far a true edge lies from a detector's, in the box's own size: matches overlap by about 0.8, and sure ones more.
_EDGE_ERROR_UNSURE, _EDGE_ERROR_SURE = 0.1, 0.03


@dataclass(frozen=True)
class Objects:
    corners: Array
    classes: Array
    crowds: Array


Matches = dict[int, dict[str, Any]]  # by class, as pycocotools evaluates one picture


def match(found: Detections, truth: Objects) -> Matches:
    classes = sorted({*map(int, found.classes), *map(int, truth.classes)})
    evaluation = _evaluation(classes)
    for side, boxes, key, values in (
        (evaluation.cocoGt, truth, "iscrowd", truth.crowds),
        (evaluation.cocoDt, found, "score", found.scores),
    ):
        sized = np.hstack([boxes.corners[:, :2], (boxes.corners[:, 2:] - boxes.corners[:, :2]).clip(0)]).tolist()
        rows = enumerate(zip(sized, boxes.classes.tolist(), values.tolist()), 1)
        side.dataset["annotations"] = [
            {"id": row, "image_id": 0, "category_id": number, "bbox": box, "area": 1, key: value}
            for row, (box, number, value) in rows
        ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.cocoGt.createIndex()
        evaluation.cocoDt.createIndex()
        evaluation.evaluate()
    return dict(zip(classes, evaluation.evalImgs))


def mean_average_precision(pictures: Sequence[Matches]) -> float:
    """Over overlaps of 0.5 to 0.95 and the classes that occur. NaN if none does."""
    classes = sorted({number for matches in pictures for number, each in matches.items() if each["gtIds"]})
    evaluation = _evaluation(classes)
    evaluation.params.imgIds = list(range(len(pictures)))
    evaluation._paramsEval = evaluation.params
    evaluation.evalImgs = [matches.get(number) for number in classes for matches in pictures]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    precisions = evaluation.eval["precision"]
    return 100 * float(precisions[precisions >= 0].mean()) if (precisions >= 0).any() else np.nan


def _evaluation(classes: list[int]) -> Any:
    from pycocotools.coco import COCO  # only this task pays for it
    from pycocotools.cocoeval import COCOeval

    evaluation = COCOeval(iouType="bbox")
    evaluation.cocoGt, evaluation.cocoDt = COCO(), COCO()
    settings = evaluation.params
    settings.imgIds, settings.catIds, settings.maxDets = [0], classes, [MOST_DETECTIONS]
    settings.areaRng, settings.areaRngLbl = [[0, 2]], ["all"]
    return evaluation


@dataclass(frozen=True)
class Chances:
    scores: Array
    hits: Array  # for each detection, the chance that it fits an object, over COCO's thresholds
    objects: float


def chances(found: Detections, source: Detections) -> Chances:
    """Each of the source's detections is an object with its score as the chance, and with edges a little elsewhere."""
    # Which of an object's boxes survives NMS is a near tie, so its place is taken from all of them.
    places = source.corners if source.votes is None else source.votes
    sides = np.tile((places[:, 2:] - places[:, :2]).clip(1e-6), 2)
    rows, columns = np.nonzero(found.classes[:, None] == source.classes)
    shifts = (abs(found.corners[rows] - places[columns]) / sides[columns]).clip(max=10)
    error = np.interp(source.scores, [0, 1], [_EDGE_ERROR_UNSURE, _EDGE_ERROR_SURE]).astype(np.float32)[columns, None]
    # The mean distance from a true edge, if the source's own error has Laplace's distribution.
    overlap = np.exp(-np.einsum("pe->p", shifts + error * np.exp(-np.minimum(shifts / error, 50))))
    fits = np.zeros((len(found), len(source)))
    fits[rows, columns] = np.clip((overlap - 0.475) / 0.5, 0, 1)
    unclaimed, hits = source.scores.astype(np.float64).clip(0, 1), np.zeros(len(found))
    unclaimed *= (places[:, 2:] > places[:, :2]).all(1)  # a box with no area fits nothing, in the source either
    for row in np.flatnonzero(fits.any(1)):
        best = np.argmax(fits[row] * unclaimed)
        hits[row], unclaimed[best] = fits[row, best] * unclaimed[best], 0
    return Chances(found.scores, hits, float(source.scores.sum()))


def expected_average_precision(pictures: Sequence[Chances]) -> float:
    """With all classes on one curve, which is far steadier on few pictures than a mean over classes."""
    scores, hits = np.concatenate([p.scores for p in pictures]), np.concatenate([p.hits for p in pictures])
    hits, objects = hits[np.argsort(-scores, kind="stable")], sum(picture.objects for picture in pictures)
    return 100 * float(hits @ (hits.cumsum() / np.arange(1, len(hits) + 1))) / objects if objects else np.nan
