"""The forms in which detectors give their boxes. Each is told from the source's outputs on a few samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from qcompiler.data.framing import Size
from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array
from qcompiler.tasks.detection.boxes import Detections, from_centres, suppressed
from qcompiler.tasks.detection.stakes import box_stakes, loudness
from qcompiler.tasks.probabilities import are_fractions, finite, sigmoid, softmax, sum_to_one
from qcompiler.tasks.task import Model

_STRIDES = ((8, 16, 32), (8, 16, 32, 64))  # YOLOX's
_FEWEST_ANCHORS = 32
_LARGEST_FRACTION = 4.0  # boxes whose coordinates stay below this are not in pixels
_BUSY_BACKGROUND = 0.03  # a class score that empty anchors reach only if an objectness silences it
_MOSTLY = 0.99


@dataclass(frozen=True)
class Head:
    form: str
    read: Callable[[Feeds, Size], Detections]  # from the outputs, and the size of the picture
    classes: int | None
    whole: Sequence[str]  # the outputs of which it reads all
    parts: Mapping[str, Array] = field(default_factory=dict)  # for each output, a name for each element
    stakes: Callable[[Feeds, Size], Feeds] = lambda outputs, size: {}  # as `Task.stakes` gives them
    on_a_grid: bool = False  # a row is the same anchor whatever the scores are


def find_head(model: Model) -> Head | None:
    forms = (_selected_rows, _selected_apart, _joined, _boxes_and_scores)
    return next(filter(None, (form(model) for form in forms)), None)


def _joined(model: Model) -> Head | None:
    """YOLO's: four coordinates, perhaps an objectness, the classes' scores, and perhaps keypoints or masks' weights."""
    for name, (first, *_) in model.examples.items():
        is_table = first.ndim == 3 and len(first) == 1 and first.dtype.kind == "f" and min(first.shape[1:]) > 4
        if is_table and max(first.shape) >= _FEWEST_ANCHORS and (head := _joined_in(name, model)):
            return head
    return None


def _joined_in(name: str, model: Model) -> Head | None:
    first = model.examples[name][0]
    anchors_last = first.shape[2] > first.shape[1]

    def rows_of(output: Array) -> Array:
        return finite(output[0].T if anchors_last else output[0])

    rows = np.concatenate([rows_of(each) for each in model.examples[name]])
    fractions = ((rows.min(0) >= 0) & (rows.max(0) <= 1.01))[4:]
    scored = int(np.append(fractions, False).argmin())
    if not scored or np.median(rows[:, 4]) > 0.25:  # most anchors hold nothing
        return None
    if (named := len(model.class_names)) in (scored, scored - 1) and named:
        objectness = named < scored
    else:
        objectness = scored > 1 and np.median(rows[:, 5 : 4 + scored].max(1)) > _BUSY_BACKGROUND
    usual, raw = model.image_size or (1, 1), np.mean(rows[:, 2:4] < 0) > 1 - _MOSTLY or _is_local(rows)
    strides = next((each for each in _STRIDES if raw and len(_grid(usual, each)) == max(first.shape)), None)

    def boxes_of(table: Array, size: Size) -> Array:
        if strides is None:
            return table[:, :4]
        cells = np.resize(_grid(size, strides), (len(table), 3))
        return np.asarray(np.hstack([table[:, :2] + cells[:, :2], np.exp(table[:, 2:4].clip(max=20))]) * cells[:, 2:])

    corners = _corner_reader(boxes_of(rows, usual))
    if corners is None or not _cover_the_picture(seen := corners(boxes_of(rows, usual), usual)):
        return None

    def scores_of(table: Array) -> Array:
        return np.asarray(table[:, 4 + objectness : 4 + scored] * (table[:, 4:5] if objectness else 1))

    def read(outputs: Feeds, size: Size) -> Detections:
        table = rows_of(outputs[name])
        return suppressed(corners(boxes_of(table, size), size), scores_of(table))

    def stakes(outputs: Feeds, size: Size) -> Feeds:
        table = rows_of(outputs[name])
        found = np.zeros_like(table)
        found[:, :4] = box_stakes(table[:, :4], lambda t: corners(boxes_of(t, size), size), scores_of(table).max(1))
        found[:, 4 : 4 + scored] = table[:, 4:5] if objectness else 1
        if objectness:
            found[:, 4] = table[:, 5 : 4 + scored].max(1)
        return {name: (found.T if anchors_last else found)[None] / usual_loudness}

    usual_loudness = loudness(scores_of(rows).max(1), len(model.examples[name]))
    names = np.array(["boxes"] * 4 + ["scores"] * scored + [""] * (rows.shape[1] - 4 - scored))
    form = "YOLOX" if strides else "YOLOv5" if objectness else "YOLOv8"
    whole = [name] if names[-1] else []
    parts = {name: names[:, None] if anchors_last else names}
    return Head(form, read, scored - int(objectness), whole, parts, stakes, _lie_on_a_grid(seen, model.examples[name]))


def _cover_the_picture(corners: Array) -> bool:
    """As anchors do, and four columns of something else do not."""
    first, last = np.quantile(corners[:, :2] + corners[:, 2:], [0.25, 0.75], axis=0) / 2
    return bool((last - first > 0.2).all())


def _lie_on_a_grid(corners: Array, examples: Sequence[Array]) -> bool:
    """Whether a row's neighbour is its neighbour in the picture. Rows that a TopK has ordered are anywhere."""
    if any(each.shape != examples[0].shape for each in examples):
        return False
    anchors = len(corners) // len(examples)
    centres = (corners[:, :2] + corners[:, 2:]).reshape(-1, anchors, 2)
    near, far = (np.median(abs(centres - np.roll(centres, rows, 1)).sum(-1)) for rows in (1, anchors // 3))
    return bool(near < far / 3)


def _is_local(rows: Array) -> bool:
    """Whether centres are offsets from their cells: fractions of the input could not be negative, nor pixels small."""
    return bool(np.mean(rows[:, :2] < -0.05) > 1 - _MOSTLY and np.quantile(abs(rows[:, :2]), _MOSTLY) < 8)


@cache
def _grid(size: Size, strides: Sequence[int]) -> Array:
    """Each anchor's column, row and stride."""
    cells = [(x, y, step) for step in strides for y in range(size[1] // step) for x in range(size[0] // step)]
    return np.array(cells, np.float32)


def _boxes_and_scores(model: Model) -> Head | None:
    """SSD's and DETR's: decoded boxes in one output, and their scores or logits in another."""
    tables = {name: y for name, (y, *_) in model.examples.items() if y.dtype.kind == "f" and y.ndim > 2 and len(y) == 1}
    shapes = {name: _table(y, False).shape for name, y in tables.items() if y.squeeze().ndim <= 2}
    for boxes_name, shape in sorted(shapes.items(), key=lambda item: "box" not in item[0].lower()):
        anchors, turned = max(shape), shape[0] == 4
        others = [name for name in shapes if name != boxes_name and anchors in shapes[name]]
        are_boxes = min(shape) == 4 and anchors >= _FEWEST_ANCHORS and others
        if are_boxes and (head := _paired(boxes_name, turned, others[0], shapes[others[0]][0] != anchors, model)):
            return head
    return None


def _table(output: Array, turned: bool) -> Array:
    table = finite(output.reshape(output.shape[1], -1))
    return table.T if turned else table


def _paired(boxes_name: str, boxes_turned: bool, scores_name: str, scores_turned: bool, model: Model) -> Head | None:
    corners = _corner_reader(boxes := np.concatenate([_table(y, boxes_turned) for y in model.examples[boxes_name]]))
    if corners is None or not _cover_the_picture(seen := corners(boxes, model.image_size or (1, 1))):
        return None
    rows = np.concatenate([_table(y, scores_turned) for y in model.examples[scores_name]])
    are_logits, winner = not are_fractions(rows), int(np.bincount(rows.argmax(1)).argmax())
    exclusive = rows.shape[1] > 1 and np.median(rows[:, winner]) > 0 if are_logits else sum_to_one(rows)
    background = [winner] if exclusive and winner in (0, rows.shape[1] - 1) else []

    def scores_of(table: Array) -> Array:
        return np.delete((softmax if exclusive else sigmoid)(table) if are_logits else table, background, 1)

    def read(outputs: Feeds, size: Size) -> Detections:
        scores = scores_of(_table(outputs[scores_name], scores_turned))
        return suppressed(corners(_table(outputs[boxes_name], boxes_turned), size), scores)

    def stakes(outputs: Feeds, size: Size) -> Feeds:
        table = _table(outputs[scores_name], scores_turned)
        confidence = scores_of(table).max(1)
        of_boxes = box_stakes(_table(outputs[boxes_name], boxes_turned), lambda t: corners(t, size), confidence)
        of_scores = np.ones_like(table) * (confidence * (1 - confidence) if are_logits else confidence > 0)[:, None]
        found = (boxes_name, of_boxes, boxes_turned), (scores_name, of_scores, scores_turned)
        return {n: (t.T if turned else t).reshape(outputs[n].shape) / usual_loudness for n, t, turned in found}

    usual_loudness = loudness(scores_of(rows).max(1), len(model.examples[scores_name]))
    parts = {boxes_name: np.array("boxes"), scores_name: np.array("scores")}
    on_a_grid = _lie_on_a_grid(seen, model.examples[boxes_name])
    return Head("boxes and scores", read, rows.shape[1] - len(background), list(parts), parts, stakes, on_a_grid)


def _selected_rows(model: Model) -> Head | None:
    """After NMS or TopK: rows of four corners, a score and a class, and perhaps first a batch index."""
    for name, examples in model.examples.items():
        are_rows = examples[0].ndim in (2, 3) and examples[0].shape[-1] in (6, 7) and examples[0].dtype.kind == "f"
        if are_rows and (head := _selected_in(name, model)):
            return head
    return None


def _selected_in(name: str, model: Model) -> Head | None:
    width = model.examples[name][0].shape[-1]
    rows = np.concatenate([finite(y).reshape(-1, width) for y in model.examples[name]])
    # The first corner's, the score's and the class's columns: Ultralytics', YOLOv7's, and OpenVINO's and Caffe's.
    for start, score, label in [(0, 4, 5)] if width == 6 else [(1, 6, 5), (1, 5, 6), (3, 2, 1)]:
        if not (are_fractions(rows[:, score]) and _are_whole(rows[:, label])) or _are_whole(rows[:, score]):
            continue
        if corners := _corner_reader(rows[_surer(rows[:, score]), start : start + 4], centred=False):
            break
    else:
        return None

    def read(outputs: Feeds, size: Size) -> Detections:
        table = finite(outputs[name]).reshape(-1, width)
        classes = np.rint(table[:, label]).astype(int)
        return Detections(corners(table[:, start : start + 4], size), classes, table[:, score]).best_first()

    return Head("rows after selection", read, len(model.class_names) or None, [name])


def _selected_apart(model: Model) -> Head | None:
    """After NMS: boxes, scores and classes as three outputs. With a count, as TensorFlow's have, y comes first."""
    flat = {name: np.concatenate([finite(y).ravel() for y in each]) for name, each in model.examples.items()}
    boxes = next((name for name, (y, *_) in model.examples.items() if y.ndim > 1 and y.shape[-1] == 4), None)
    columns = [name for name in flat if boxes and len(flat[name]) and 4 * len(flat[name]) == len(flat[boxes])]
    scores = next((name for name in columns if are_fractions(flat[name]) and not _are_whole(flat[name])), None)
    classes = next((name for name in columns if _are_whole(flat[name])), None)
    if not (boxes and scores and classes):
        return None
    if (corners := _corner_reader(flat[boxes].reshape(-1, 4)[_surer(flat[scores])], centred=False)) is None:
        return None
    counts = [name for name in flat if name not in columns and model.examples[name][0].size == 1]
    order = [1, 0, 3, 2] if counts and flat[boxes].max() < _LARGEST_FRACTION else [0, 1, 2, 3]

    def read(outputs: Feeds, size: Size) -> Detections:
        table, numbers = finite(outputs[boxes]).reshape(-1, 4)[:, order], np.rint(finite(outputs[classes])).astype(int)
        return Detections(corners(table, size), numbers.ravel(), finite(outputs[scores]).ravel()).best_first()

    return Head("outputs after selection", read, len(model.class_names) or None, [boxes, scores, classes, *counts])


def _surer(scores: Array) -> Array:
    """Rows that only fill a fixed length may hold anything."""
    return np.asarray(scores >= scores.max() / 4)


def _are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def _corner_reader(boxes: Array, centred: bool = True) -> Callable[[Array, Size], Array] | None:
    """From boxes like these to corners in fractions of the input. None if they are offsets from unknown anchors."""
    ordered = bool(len(boxes)) and np.mean((boxes[:, 2:] >= boxes[:, :2]).all(1)) > _MOSTLY
    if not ordered and (not centred or np.mean((boxes[:, 2:] >= 0).all(1)) <= _MOSTLY):
        return None
    in_pixels = np.quantile(boxes, _MOSTLY) > _LARGEST_FRACTION

    def corners(found: Array, size: Size) -> Array:
        found = found.astype(np.float64) / (np.tile(size, 2) if in_pixels else 1)
        return found if ordered else from_centres(found)

    return corners
