"""Which labels belong to the evaluation data."""

import os
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from qcompiler.data import image_files, masks
from qcompiler.data.labels import coco, tables, yolo
from qcompiler.data.labels.indexes import is_index, listed_files
from qcompiler.data.labels.kinds import Boxes, Label, LabelKind, Mask, Text
from qcompiler.data.listing import sample_files
from qcompiler.data.samples import Samples
from qcompiler.support.errors import UsageError, first_line
from qcompiler.support.text import counted

T = TypeVar("T")
_MEANT_AS_LABELS = re.compile(r"(?i)label|annotation|instances|transcript")
_NOT_LABELS = {"classes", "labels", "README"}  # text files that labelling tools leave among them
_ARRAY_KEYS = ("labels", "label", "y", "targets")


def find_labels(
    kind: LabelKind, samples: Samples, data: Any, named: Any, has_keypoints: bool = False
) -> Sequence[Label] | None:
    """One for each sample, or None if `data` comes with none of this kind. `named` is what --eval-labels gives."""
    if isinstance(named, Path) and not named.exists():
        raise UsageError(f"--eval-labels: there is no {named}")
    if named is not None and not isinstance(named, Path):
        if kind != "text":
            raise UsageError("eval_labels in memory are classes or transcripts: give boxes and masks as files")
        return _in_order(named, len(samples), "eval_labels")
    files, root = samples.files, data if isinstance(data, Path) else None
    if kind == "text":
        found: Sequence[Label] | None = _texts(samples, root, named)
    elif files is None:
        found = None
    else:
        found = _boxes(files, root, named, has_keypoints) if kind == "boxes" else _masks(files, root, named)
    if found is None and named is not None:
        forms = {"text": "a CSV or TSV", "boxes": "a COCO JSON or a folder of YOLO text files", "mask": "a folder"}
        raise UsageError(f"--eval-labels: {named} has none for these samples. This task takes {forms[kind]}.")
    return found


def files_read(path: Path) -> list[Path]:
    """Every file that the samples and labels at a data path may come from."""
    files = sample_files(path)
    if is_index(path):
        for split in ("train", "val"):
            with suppress(UsageError):  # whatever needs this split will say so; many have only `val` on disk
                files += listed_files(path, split)
        with suppress(UsageError):
            files += yolo.split_lists(path) if path.suffix.lower() in yolo.SUFFIXES else []
    pictures = [file for file in files if file.suffix.lower() in (*image_files.SUFFIXES, ".npz", ".npy")]
    beside = [*filter(None, [*map(yolo.label_file, pictures), _as_in_coco(path)]), *_table_beside(path)]
    return list(dict.fromkeys([*files, *beside]))


def _texts(samples: Samples, root: Path | None, named: Path | None) -> Sequence[Text] | None:
    files = samples.files
    table = named or (root if root and is_index(root) else next(iter(_table_beside(root) if root else ()), None))
    if files is None:
        if table:
            return tables.labels_in_order(table, len(samples)) if table.suffix.lower() in tables.SUFFIXES else None
        return _stored_beside(root, len(samples)) if root and root.suffix.lower() == ".npz" else None
    table = table or _one_of(
        file
        for file in _directly_in(root, *tables.SUFFIXES)
        if tables.holds_labels(file, files, bool(_MEANT_AS_LABELS.search(file.stem)))
    )
    if table:
        suits = table.suffix.lower() in tables.SUFFIXES
        return _for_each(files, tables.labels_by_file(table, files), table) if suits else None
    if root is None or not all(file.is_relative_to(root) for file in files):
        return None
    shared = Path(os.path.commonpath([file.parent for file in files]))
    if any(file.parent == shared for file in files):
        return None
    return [Text(file.relative_to(shared).parts[0], f"the folder of {file}", from_folder=True) for file in files]


def _boxes(files: Sequence[Path], root: Path | None, named: Path | None, has_keypoints: bool) -> Sequence[Boxes] | None:
    beside = (each for each in _directly_in(root, ".json") if _MEANT_AS_LABELS.search(each.stem) or coco.is_coco(each))
    listing = named or (root if root and root.suffix.lower() == ".json" else _one_of(beside) or _as_in_coco(root))
    if listing and listing.is_file():
        return _for_each(files, coco.boxes_by_file(listing, files), listing)
    texts = [yolo.label_file(file, named) for file in files]
    folders = {named or yolo.label_folder(file) for file, text in zip(files, texts) if text is None}
    stems = {file.stem for file in files} | _NOT_LABELS
    # A picture with no label file shows nothing. Beside a label file with no picture, one of the two is misnamed.
    if orphans := [text for folder in folders for text in _directly_in(folder, ".txt") if text.stem not in stems]:
        raise UsageError(f"{min(orphans)} is for none of the pictures, and {files[texts.index(None)]} has no labels")
    return [yolo.read_boxes(text, has_keypoints) for text in texts] if any(texts) else None


def _as_in_coco(folder: Path | None) -> Path | None:
    """annotations/instances_val2017.json, for the folder val2017 or the one that holds nothing but that."""
    if folder is None or not folder.is_dir():
        return None
    splits = [child for child in folder.iterdir() if child.is_dir() and child.name != "annotations"]
    split = splits[0] if len(splits) == 1 else folder.absolute()
    return file if (file := split.parent / "annotations" / f"instances_{split.name}.json").is_file() else None


def _masks(files: Sequence[Path], root: Path | None, named: Path | None) -> Sequence[Mask] | None:
    if (folder := named or root) is None or not folder.is_dir():
        return None
    pictures = [file for file in sample_files(folder) if file.suffix.lower() in image_files.SUFFIXES]
    others = sorted(set(pictures).difference(files))
    by_stem = {stem: file for file in others for stem in (masks.unmarked_stem(file), file.stem)}
    found = {file: Mask(by_stem[file.stem]) for file in files if file.stem in by_stem}
    if found and len({mask.path for mask in found.values()}) < len(found):
        raise UsageError(f"pictures in several folders of {folder} share a name, so masks cannot be told apart")
    return _for_each(files, found, folder) if found else None


def _for_each(files: Sequence[Path], labels: Mapping[Path, T], where: Path) -> list[T]:
    if missing := [file for file in files if file not in labels]:
        more = f", nor for {counted(len(missing) - 1, 'other sample')}" if len(missing) > 1 else ""
        raise UsageError(f"{where} has no label for {missing[0]}{more}")
    return [labels[file] for file in files]


def _directly_in(folder: Path | None, *suffixes: str) -> list[Path]:
    files = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    return [file for file in files if file.suffix.lower() in suffixes and not file.name.startswith(".")]


def _one_of(candidates: Iterable[Path]) -> Path | None:
    first, second, *_ = [*candidates, None, None]
    if second:
        raise UsageError(f"both {first} and {second} could be the labels: name one with --eval-labels")
    return first


def _table_beside(stack: Path) -> list[Path]:
    """As val.csv is beside val.npz."""
    stacked = stack.suffix.lower() in (".npz", ".npy")
    return [table for suffix in tables.SUFFIXES if stacked and (table := stack.with_suffix(suffix)).is_file()]


def _stored_beside(stack: Path, count: int) -> list[Text] | None:
    try:
        with np.load(stack) as arrays:
            key = next((key for key in _ARRAY_KEYS if key in arrays), None)
            stored = arrays[key] if key else None
    except (ValueError, OSError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read the labels in {stack}: {first_line(error)}") from None
    if stored is None or stored.dtype.kind not in "iuU" or stored.ndim == 0 or stored.size != len(stored):
        return None  # they are something else, such as what a regression should give
    return _in_order(stored.ravel(), count, f"'{key}' of {stack}")


def _in_order(labels: Iterable[Any], count: int, where: str) -> list[Text]:
    plain = (label.item() if hasattr(label, "item") else label for label in labels)
    texts = [Text(str(label), f"{where}, row {row}") for row, label in enumerate(plain, 1)]
    if len(texts) != count:
        raise UsageError(f"{where} has {counted(len(texts), 'row')} for {counted(count, 'sample')}")
    return texts
