"""COCO's average precision, against labelled boxes."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcompiler.ir import Array
from qcompiler.tasks.detection.boxes import MOST_DETECTIONS, Detections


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
