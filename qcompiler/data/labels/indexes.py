"""Label files that also say where the samples are, and so can be given as the data."""

from pathlib import Path
from typing import TypeGuard

from qcompiler.data import arrays, image_files
from qcompiler.data.labels import coco, tables, yolo
from qcompiler.data.listing import sample_files


def is_index(path: Path) -> bool:
    return path.suffix.lower() in (*yolo.SUFFIXES, *tables.SUFFIXES, ".json") and path.is_file()


def is_yolo_data(data: object) -> TypeGuard[Path]:
    return isinstance(data, Path) and data.suffix.lower() in yolo.SUFFIXES and data.is_file()


def listed_files(index: Path, split: str) -> list[Path]:
    """Only a data.yaml has splits. If it lacks this one, the other serves."""
    if index.suffix.lower() in yolo.SUFFIXES:
        return yolo.split_files(index, split) or yolo.split_files(index, "val" if split == "train" else "train")
    if index.suffix.lower() == ".json":
        return coco.pictures(index)
    kinds = {*image_files.SUFFIXES, *arrays.SUFFIXES}
    return list(tables.labels_by_file(index, [f for f in sample_files(index.parent) if f.suffix.lower() in kinds]))
