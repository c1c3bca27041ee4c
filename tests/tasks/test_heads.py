"""Every form of a detector's outputs reads as the same boxes."""

import numpy as np
import pytest

from qcompiler.data.samples import Samples
from qcompiler.tasks import Model
from qcompiler.tasks.detection.detect import Detect
from qcompiler.tasks.detection.heads import find_head
from qcompiler.tasks.exam import Exam
from qcompiler.tasks.scorecard import Scorecard

SIZE = (128, 64)
CELLS = np.float32([(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(128 // s)])
CENTRED = np.hstack([(CELLS[:, :2] + 0.5) * CELLS[:, 2:], CELLS[:, 2:] * [0.9, 1.5]]).astype(np.float32)
CORNERS = np.hstack([CENTRED[:, :2] - CENTRED[:, 2:] / 2, CENTRED[:, :2] + CENTRED[:, 2:] / 2])
FRACTIONS = np.float32(CORNERS / np.tile(SIZE, 2))
ANCHORS, CLASSES, CONFIDENCE = [37, 140], [2, 0], np.float32([0.9, 0.6])
SCORES = np.full((len(CELLS), 3), 1e-4, np.float32)
SCORES[ANCHORS, CLASSES] = CONFIDENCE
PRESENT = SCORES.max(1, keepdims=True)
BACKGROUND = 1 - SCORES.sum(1, keepdims=True)
RAW = np.hstack([np.full((len(CELLS), 2), 0.5), np.log(CENTRED[:, 2:] / CELLS[:, 2:])])
BOXES, FIRST = CORNERS[ANCHORS], np.zeros(2)


def table(*columns):
    return np.column_stack(columns).astype(np.float32)


FORMS = {
    "yolov8": {"y": table(CENTRED, SCORES).T[None]},
    "yolov8 in fractions": {"y": table(CENTRED / np.tile(SIZE, 2), SCORES).T[None]},
    "yolov8 with masks' weights": {"y": table(CENTRED, SCORES, np.sin(CENTRED)).T[None]},
    "yolov8 cut in two": {"boxes": CENTRED.T[None], "scores": SCORES.T[None]},
    "yolov5": {"y": table(CENTRED, PRESENT, SCORES / PRESENT)[None]},
    "yolox": {"y": table(RAW, PRESENT, SCORES / PRESENT)[None]},
    "ssd": {"scores": table(BACKGROUND, SCORES)[None], "boxes": FRACTIONS[None]},
    "detr": {
        "logits": np.log(table(SCORES, BACKGROUND))[None] + 5,
        "pred_boxes": table(CENTRED / np.tile(SIZE, 2))[None],
    },
    "end to end": {"y": np.vstack([table(BOXES, CONFIDENCE, CLASSES), np.zeros((5, 6), np.float32)])[None]},
    "yolov7 with nms": {"y": table(FIRST, BOXES, CLASSES, CONFIDENCE)},
    "class before score": {"y": table(FIRST, CLASSES, CONFIDENCE, BOXES)},
    "torchvision": {"boxes": BOXES, "labels": np.array(CLASSES), "scores": CONFIDENCE},
    "tensorflow": {
        "boxes": FRACTIONS[ANCHORS][None][..., [1, 0, 3, 2]],
        "classes": np.float32([CLASSES]),
        "scores": CONFIDENCE[None],
        "count": np.float32([2]),
    },
}


def head_of(outputs):
    return find_head(Model([], {name: [y] for name, y in outputs.items()}, {}, {}, SIZE, [], {}))


@pytest.mark.parametrize("form", FORMS)
def test_it_finds_the_two_objects(form):
    found = head_of(FORMS[form]).read(FORMS[form], SIZE)
    assert found.classes.tolist() == CLASSES
    assert found.scores == pytest.approx(CONFIDENCE, abs=1e-3)
    assert found.corners == pytest.approx(FRACTIONS[ANCHORS], abs=1e-5)


def test_a_box_that_repeats_a_better_one_of_its_class_is_dropped():
    rows = table(CENTRED, SCORES)
    rows[0], rows[1] = [*CENTRED[37] + 0.1, 0, 0, 0.8], [*CENTRED[37], 0, 0.7, 0]
    outputs = {"y": rows.T[None]}
    assert head_of(outputs).read(outputs, SIZE).classes.tolist() == [2, 1, 0]


def test_offsets_from_unknown_anchors_and_frames_of_characters_are_no_head():
    offsets = np.random.default_rng(0).normal(size=(1, len(CELLS), 4)).astype(np.float32)
    assert head_of({"boxes": offsets, "scores": SCORES[None]}) is None
    assert head_of({"y": np.eye(200, dtype=np.float32)[None, :40] + 1e-6}) is None


@pytest.mark.parametrize("form", ["yolov8", "yolov8 in fractions", "yolov5", "yolox", "ssd", "detr"])
def test_only_confident_boxes_are_at_stake_and_each_by_its_size(form):
    """Whatever the units of a form, moving every box by the same share of its width costs the same."""
    outputs = FORMS[form]
    name = next(name for name in outputs if name not in ("scores", "logits"))
    stakes = head_of(outputs).stakes(outputs, SIZE)[name][0]
    first = (stakes.T if "v8" in form else stakes)[:, 0]
    assert set(np.argsort(first)[-2:]) == set(ANCHORS) and np.median(first) < 1e-2 * first.max()
    widths = {"yolox": CENTRED[:, 2] / CELLS[:, 2], "yolov8": CENTRED[:, 2], "yolov5": CENTRED[:, 2]}
    costs = (first * widths.get(form, CENTRED[:, 2] / SIZE[0]))[ANCHORS] / (1 if form == "ssd" else 2**0.5)
    assert costs == pytest.approx(4 * CONFIDENCE / np.linalg.norm(CONFIDENCE), rel=0.02)


@pytest.mark.parametrize(("inside_out", "decides"), [(False, True), (True, False)])
def test_a_guessed_detector_decides_only_if_it_finds_its_own_boxes(inside_out, decides):
    outputs = FORMS["end to end"]
    task = Detect(Model([], {"y": [outputs["y"]]}, {}, {}, SIZE, [], {}))
    rows = outputs["y"].copy()
    rows[0, 0, :4] = rows[0, 0, [2, 1, 0, 3] if inside_out else [0, 1, 2, 3]]
    card = Scorecard(Exam(task, True, Samples(), ["photo"] * 8, 8))
    for _ in range(8):
        card.add({}, {"y": rows}, {"y": rows + np.float32([1e-3] * 4 + [0, 0])})
    score = card.score(1, 0)
    assert score.decides == decides and score.drop.estimate < 0.1
