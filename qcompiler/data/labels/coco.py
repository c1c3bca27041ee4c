"""Boxes in COCO's JSON."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.data.labels.catalogue import Catalogue
from qcompiler.data.labels.kinds import Boxes, read_text
from qcompiler.data.listing import sample_files
from qcompiler.support.errors import UsageError

_LISTS = ("images", "annotations", "categories")


def pictures(path: Path) -> list[Path]:
    """All that it lists. They lie under its folder, or beside that if it is `annotations`, as in COCO itself."""
    here = path.absolute().parent
    root = here.parent if here.name.lower() == "annotations" else path.parent
    split = root / path.stem.rpartition("_")[2]
    catalogue, found = Catalogue(sample_files(split if split.is_dir() else root)), []
    for where, image in _entries(path, _read(path), "images"):
        with _well_formed(where):
            name = str(image["file_name"])
        if (file := catalogue.find(name, where)) is None:
            raise UsageError(f"{where}: there is no '{name}' under {root}; give --eval the pictures' folder")
        found.append(file)
    return found


def is_coco(path: Path) -> bool:
    """For a file that only lies beside the samples."""
    try:
        return bool(_read(path))
    except UsageError:
        return False


def boxes_by_file(path: Path, files: Sequence[Path]) -> dict[Path, Boxes]:
    """For those of the files that it lists."""
    data, catalogue = _read(path), Catalogue(files)
    categories, sizes, named = dict[int, str](), dict[Any, list[float]](), dict[Path, Any]()
    for where, category in _entries(path, data, "categories"):
        with _well_formed(where):
            categories[int(category["id"])] = str(category["name"])
    for where, image in _entries(path, data, "images"):
        with _well_formed(where):
            sizes[image["id"]] = [float(image["width"]), float(image["height"])] * 2
            if not min(sizes[image["id"]]) > 0:
                raise UsageError(f"{where}: the width and height must be above zero")
            if file := catalogue.find(str(image["file_name"]), where):
                named[file] = image["id"]
    rows = defaultdict(list)
    for where, annotation in _entries(path, data, "annotations"):
        with _well_formed(where):
            rows[annotation["image_id"]].append(_row(annotation, sizes, categories, where))

    def boxes(key: Any) -> Boxes:
        classes, corners, places, crowds = zip(*rows[key]) if rows[key] else ((), (), (), ())
        return Boxes(classes, np.reshape(corners, (-1, 4)), places, crowds, categories)

    return {file: boxes(key) for file, key in named.items()}


def _row(annotation: Any, sizes: dict[Any, list[float]], categories: dict[int, str], where: str) -> tuple[Any, ...]:
    image, category = annotation["image_id"], int(annotation["category_id"])
    if image not in sizes or category not in categories:
        missing = f"image {image}" if image not in sizes else f"category {category}"
        raise UsageError(f"{where}: the file lists no {missing}")
    left, top, width, height = map(float, annotation["bbox"])
    if min(width, height) < 0 or not math.isfinite(left + top + width + height):
        raise UsageError(f"{where}: a bbox is left, top, width and height, not {annotation['bbox']}")
    corners = np.divide([left, top, left + width, top + height], sizes[image])
    return category, corners, where, bool(int(annotation.get("iscrowd") or 0))


def _read(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, row {error.lineno}, column {error.colno}: this is not JSON: {error.msg}") from None
    if not isinstance(data, dict) or not all(isinstance(data.get(key), list) for key in _LISTS):
        raise UsageError(f"{path} is not COCO's format, which has lists of {', '.join(_LISTS)}")
    return data


def _entries(path: Path, data: dict[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    return ((f"{path}, row {row} of `{key}`", entry) for row, entry in enumerate(data[key], 1))


@contextmanager
def _well_formed(where: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UsageError(f"{where} lacks {error}") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{where} is malformed: {error}") from None
