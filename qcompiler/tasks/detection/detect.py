"""Detectors, by COCO's mean average precision."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qcompiler.data.framing import Frame, Size
from qcompiler.data.images import only_picture, picture_size
from qcompiler.data.inputs import Feeds
from qcompiler.data.labels import Boxes, Label
from qcompiler.support.errors import UsageError
from qcompiler.tasks.detection import expectation, precision
from qcompiler.tasks.detection.boxes import Detections
from qcompiler.tasks.detection.expectation import Chances
from qcompiler.tasks.detection.heads import find_head
from qcompiler.tasks.detection.precision import Matches, Objects
from qcompiler.tasks.task import Model, Task, Unsuitable

_CONFIDENT = 0.25  # the usual threshold for showing a box


class Detect(Task):
    name = "detect"
    metric = "mAP50-95"
    label_kind = "boxes"
    least_delivered = 0.5
    folds = 12
    least_spread = 1.0

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if (head := find_head(model)) is None or model.metadata.get("task") == "obb":
            raise Unsuitable(
                "it reads a YOLO head, decoded boxes beside their scores, or the rows that NMS leaves on these samples"
            )
        self.head, self.judged, self.parts = head, head.whole, head.parts

    def is_evident(self) -> bool:
        return self.model.image_size is not None

    def read(self, outputs: Feeds, inputs: Feeds) -> Detections:
        return self.head.read(outputs, self._size(inputs))

    def stakes(self, outputs: Feeds, inputs: Feeds) -> Feeds:
        return self.head.stakes(outputs, self._size(inputs))

    def _size(self, inputs: Feeds) -> Size:
        picture = only_picture(self.model.inputs)
        return picture_size(picture, inputs) if picture else (1, 1)

    def as_truth(self, answer: Detections) -> Objects:
        confident = answer.only(answer.scores >= _CONFIDENT)
        return Objects(confident.corners, confident.classes, np.zeros(len(confident), bool))

    def truths(self, labels: Sequence[Label], frames: Sequence[Frame]) -> list[Objects]:
        pictures = [label for label in labels if isinstance(label, Boxes)]
        numbers = self._class_numbers(pictures[0].categories, {number for each in pictures for number in each.classes})
        truths, count = [], self.head.classes
        for boxes, frame in zip(pictures, frames):
            classes = np.array([numbers.get(given, given) for given in boxes.classes], int)
            for given, number, where in zip(boxes.classes, classes, boxes.places):
                if number < 0 or (count and number >= count):
                    name = f" ('{boxes.categories[given]}')" if boxes.categories else ""
                    raise UsageError(f"{where}: the model has no class {given}{name} among its {count}")
            corners = frame.to_input(boxes.corners)
            in_view = (corners[:, 2:] > corners[:, :2]).all(1)
            truths.append(Objects(corners[in_view], classes[in_view], np.array(boxes.crowds, bool)[in_view]))
        return truths

    def _class_numbers(self, categories: Mapping[int, str], used: set[int]) -> dict[int, int]:
        """For COCO's ids: by name, or in order if they are as many as the classes, or else as they are."""
        known = {name.casefold(): number for number, name in enumerate(self.model.class_names)}
        if any(name.casefold() in known and not name.isdecimal() for name in categories.values()):
            return {key: known.get(name.casefold(), -1) for key, name in categories.items()}
        # Roboflow adds a category 0 that nothing is of.
        for keys in (sorted(categories), sorted(set(categories) - ({0} - used))):
            if len(keys) == self.head.classes:
                return {key: number for number, key in enumerate(keys)}
        return {}

    def compare(self, answer: Detections, truth: Objects) -> Matches:
        return precision.match(answer, truth)

    def total(self, records: Sequence[Matches]) -> float:
        return precision.mean_average_precision(records)

    def decisions(self, truth: Objects) -> float:
        return 2 * len(truth.classes)  # an object gives up about half of its share, as few hold all of it

    def expect(self, answer: Detections, source: Detections) -> Chances:
        chances = expectation.chances_by_anchor if self.head.on_a_grid else expectation.chances_by_overlap
        return chances(answer, source)

    def total_expected(self, records: Sequence[Chances]) -> float:
        return expectation.expected_average_precision(records)

    def show(self, answer: Detections) -> dict[str, Any]:
        shown = answer.only(answer.scores >= _CONFIDENT)
        texts = [f"{self.model.class_name(number)} {score:.2f}" for number, score in zip(shown.classes, shown.scores)]
        rows = zip(shown.corners.clip(0, 1).round(4).tolist(), shown.classes.tolist(), texts)
        return {"boxes": [{"corners": corners, "class": number, "text": text} for corners, number, text in rows]}
