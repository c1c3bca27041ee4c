"""Telling a data set's masks from its photos. A name alone does not tell: a class may be called `mask`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from qcompiler.data.image_files import opened
from qcompiler.data.samples import spread_indices
from qcompiler.support.errors import UsageError

_ANNOTATION = re.compile(
    r"(mask|label|target|trimap|matte|alpha|depth|disparity|instance|ann|anno|annot|annotation|gt|truth)s?|parts"
    r"|seg(s|maps?|masks?|ments?|mentations?)?|semantics?|panoptic|groundtruths?|labelmaps?|(train|val|test)annot"
)
_PHOTOS = re.compile(r"(image|img|photo|picture|frame|input|rgb|original)s?|jpegimages")
_PROBED = 8
_PROBED_SIDE = 256
_MOST_LABELS = 32
_FEWEST_PIXELS_A_LABEL = 8


def without_masks(files: Sequence[Path]) -> list[Path]:
    """The photos among image files. Refuses what looks like masks, where no name says so."""
    photos = without_annotations(files, _hold_labels)
    _refuse_unnamed(photos)
    return photos


def without_annotations(files: Sequence[Path], confirms: Callable[[list[Path], list[Path]], bool]) -> list[Path]:
    """Less each group that is named as annotations are, if its place or `confirms(group, rest)` bears that out."""
    relative = _relative(files)
    marked = _grouped(files, lambda file: _mark(relative[file]))
    plain, dropped = marked.pop("", []), set[Path]()
    for group in marked.values():
        rest = plain or sorted(set(files).difference(group))
        placed = _stands_beside_photos([relative[file] for file in group], [relative[file] for file in rest])
        if rest and (placed or confirms(group, rest)):
            dropped.update(group)
    return [file for file in files if file not in dropped] or list(files)


def named_after(group: Sequence[Path], rest: Sequence[Path]) -> bool:
    """As 1_mask.png is after 1.jpg."""
    stems = {(file.parent, file.stem) for file in rest}
    return all((file.parent, unmarked_stem(file)) in stems for file in group)


def unmarked_stem(file: Path) -> str:
    return re.sub(r"[-_. ]+[A-Za-z]+$", "", file.stem)


def named_as_annotations(files: Sequence[Path]) -> set[Path]:
    return {file for file, relative in _relative(files).items() if _mark(relative)}


def _relative(files: Sequence[Path]) -> dict[Path, Path]:
    """Without the folders that all share, whose names tell nothing."""
    whole = {file: file.absolute() for file in files}
    shared = len(Path(os.path.commonpath([*{path.parent for path in whole.values()}])).parts) if files else 0
    return {file: Path(*path.parts[shared:]) for file, path in whole.items()}


def _names_an_annotation(name: str) -> bool:
    return bool(_last_annotation(name))


def _names_photos(name: str) -> bool:
    return any(map(_PHOTOS.fullmatch, _words(name)))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _grouped(files: Iterable[Path], key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _mark(relative: Path) -> str:
    """What in a file's path says that it may be an annotation. The innermost folder with a telling name decides."""
    for folder in reversed(relative.parent.parts):
        if _names_an_annotation(folder):
            return f"{'_'.join(_words(folder))}/{_last_annotation(relative.stem)}"
        if _names_photos(folder):
            break
    return _last_annotation(relative.stem)


def _last_annotation(name: str) -> str:
    return next(filter(_ANNOTATION.fullmatch, reversed(_words(name))), "")


def _stands_beside_photos(group: Sequence[Path], rest: Sequence[Path]) -> bool:
    """As masks/ does beside images/. Class folders are inside such a folder, or have none beside them."""

    def in_photos(file: Path) -> bool:
        return any(_names_photos(name) and not _names_an_annotation(name) for name in file.parent.parts)

    in_own_folder = all(any(map(_names_an_annotation, file.parent.parts)) for file in group)
    return in_own_folder and not any(map(in_photos, group)) and 2 * sum(map(in_photos, rest)) > len(rest)


def _hold_labels(group: Sequence[Path], rest: Sequence[Path]) -> bool:
    """A class may be dark or plain, so a group that does not pair up with most of the rest needs the stricter test."""
    if named_after(group, rest):
        return _mostly(_could_be_labels, group)
    paired = 2 * len(group) > len(rest) and set(_numbers(group)) <= set(_numbers(rest))
    return _mostly(_could_be_labels if paired else _surely_labels, group) and not _mostly(_could_be_labels, rest)


def _refuse_unnamed(files: Sequence[Path]) -> None:
    """Two halves that pair up by number or name, one of photos and one of flat areas."""
    relative = _relative(files)
    keys: tuple[Callable[[Path], str], ...] = (
        lambda file: "".join(relative[file].parent.parts[:1]),
        lambda file: file.parent.name,
        lambda file: file.suffix,
        lambda file: re.sub(r"\d+", "", file.stem),
    )
    for key in keys:
        halves = list(_grouped(files, key).values())
        if len(halves) != 2 or len(halves[0]) < 2 or _numbers(halves[0]) != _numbers(halves[1]):
            continue
        for masks, photos in (halves, halves[::-1]):
            if _mostly(_surely_labels, masks) and not _mostly(_could_be_labels, photos):
                raise UsageError(
                    f"{masks[0]} and {len(masks) - 1} more look like masks for photos such as {photos[0]}. "
                    "Name a folder that holds only what the model takes, or move these to one called masks."
                )


def _numbers(files: Iterable[Path]) -> list[str]:
    return sorted(" ".join(re.findall(r"\d+", file.stem)) or file.stem for file in files)


def _mostly(test: Callable[[Path], bool], files: Sequence[Path]) -> bool:
    probed = spread_indices(range(len(files)), len(files), _PROBED)
    return 2 * sum(test(files[index]) for index in probed) > len(probed)


def _could_be_labels(file: Path) -> bool:
    colours, few, flat = _texture(file)
    return colours <= few or flat


def _surely_labels(file: Path) -> bool:
    colours, few, flat = _texture(file)
    return colours == 2 or (1 < colours <= few and flat)


def _texture(file: Path) -> tuple[int, int, bool]:
    """The number of colours, how many would be few, and whether most pixels equal their neighbour."""
    with opened(file) as image:
        size = min(image.width, _PROBED_SIDE), min(image.height, _PROBED_SIDE)
        pixels = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.NEAREST)))
    rows = pixels.reshape(-1, pixels.shape[-1])
    same = (rows[1:] == rows[:-1]).all(axis=1)
    few = min(_MOST_LABELS, len(rows) // _FEWEST_PIXELS_A_LABEL)
    return len(np.unique(rows, axis=0)), few, bool(2 * same.sum() > same.size)
