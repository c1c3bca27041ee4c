"""YOLO's data sets: a data.yaml that names the splits, and a text file of boxes for each picture."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.data.labels.kinds import Boxes, read_text
from qcompiler.data.listing import sample_files
from qcompiler.support.errors import UsageError, first_line

SUFFIXES = (".yaml", ".yml")
_BEYOND_THE_EDGE = 0.05  # labelling tools leave boxes a little outside the picture


def split_files(description: Path, split: str) -> list[Path]:
    """The files of `train` or `val`. Empty if it names no such split."""
    table = _read_yaml(description)
    entries = table.get(split) or []
    files = []
    for entry in entries if isinstance(entries, list) else [entries]:
        place = _locate(description, table, split, entry)
        files += _listed(place) if place.is_file() and place.suffix.lower() == ".txt" else sample_files(place)
    return files


def split_lists(description: Path) -> list[Path]:
    """The text files that list its splits' pictures."""
    table = _read_yaml(description)
    named = [(split, table[split]) for split in ("train", "val") if table.get(split)]
    entries = [(split, entry) for split, value in named for entry in (value if isinstance(value, list) else [value])]
    return [_locate(description, table, *pair) for pair in entries if str(pair[1]).lower().endswith(".txt")]


def label_folder(picture: Path) -> Path | None:
    """Its own, with `labels` in place of the last `images`."""
    parts = Path(os.path.abspath(picture)).parent.parts  # noqa: PTH100 (`images` is often a link)
    places = [Path(*parts[:i], "labels", *parts[i + 1 :]) for i, part in enumerate(parts) if part == "images"]
    return places[-1] if places else None


def label_file(picture: Path, named: Path | None = None) -> Path | None:
    """In the folder that the user named, or else in the picture's folder of labels or beside it."""
    folders = [named] if named else filter(None, [label_folder(picture), picture.parent])
    return next(filter(Path.is_file, (f / (picture.stem + end) for f in folders for end in (".txt", ".TXT"))), None)


def read_boxes(path: Path | None, has_keypoints: bool) -> Boxes:
    """A row is a class with a box's centre and size, which keypoints may follow, or with a polygon's points."""
    classes, corners, places = [], [], []
    for row, line in enumerate(read_text(path).splitlines() if path else (), 1):
        if line.strip():
            where = f"{path}, row {row}"
            number, *coordinates = _numbers(line, where)
            if number < 0 or not number.is_integer():
                raise UsageError(f"{where}: the class {number:g} is not a whole number from 0")
            classes.append(int(number))
            corners.append(_corners(coordinates, has_keypoints, where))
            places.append(where)
    return Boxes(classes, np.array(corners).reshape(-1, 4), places, [False] * len(classes))


def _numbers(line: str, where: str) -> list[float]:
    try:
        numbers = [float(word) for word in line.split()]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise UsageError(f"{where}: expected numbers with spaces between them, not '{line.strip()[:60]}'")
    return numbers


def _corners(coordinates: Sequence[float], has_keypoints: bool, where: str) -> list[float]:
    is_box = len(coordinates) == 4 or (has_keypoints and len(coordinates) > 5)
    if not is_box and (len(coordinates) < 6 or len(coordinates) % 2):
        raise UsageError(f"{where}: expected `class x y width height` or a polygon, not {len(coordinates) + 1} numbers")
    points = np.reshape(coordinates[:4] if is_box else coordinates, (-1, 2))
    if points.min() < -_BEYOND_THE_EDGE or points.max() > 1 + _BEYOND_THE_EDGE or (is_box and points[1].min() < 0):
        raise UsageError(f"{where}: coordinates must be fractions of the picture, from 0 to 1")
    centre, size = points[:2]
    return [*(centre - size / 2), *(centre + size / 2)] if is_box else [*points.min(0), *points.max(0)]


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml  # only a run that reads one pays for it

    try:
        table = yaml.safe_load(read_text(path))
    except yaml.MarkedYAMLError as error:
        row = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}, row {row}: this is not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {first_line(error)}") from None
    if not isinstance(table, dict) or not (table.get("train") or table.get("val")):
        raise UsageError(f"{path} names no `train` or `val` pictures, as a YOLO data.yaml does")
    return table


def _locate(description: Path, table: dict[str, Any], split: str, entry: Any) -> Path:
    """`path` is often another machine's, and Roboflow writes `../valid` for a folder beside the file."""
    here, name = description.parent, str(entry).replace("\\", "/")
    root = Path(str(table.get("path") or ".").replace("\\", "/"))
    places = [here / root / name, here / root.name / name, here / name, here / name.removeprefix("../")]
    if (found := next(filter(Path.exists, places), None)) is None:
        rows = read_text(description).splitlines()
        row = next((number for number, line in enumerate(rows, 1) if line.lstrip().startswith(split)), 1)
        raise UsageError(f"{description}, row {row}: there is no {places[0]}, where it puts `{split}`")
    return found


def _listed(listing: Path) -> list[Path]:
    files = []
    for row, line in enumerate(read_text(listing).splitlines(), 1):
        if name := line.strip().replace("\\", "/"):
            files.append(listing.parent / name)
            if not files[-1].is_file():
                raise UsageError(f"{listing}, row {row}: there is no {files[-1]}")
    return files
