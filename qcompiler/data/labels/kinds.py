"""What a label can be. Each knows where it was read, so that a task can say which one does not fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from qcompiler.data.framing import Frame
from qcompiler.data.image_files import opened
from qcompiler.ir import Array
from qcompiler.support.errors import UsageError

LabelKind = Literal["text", "boxes", "mask"]
IGNORED = -1  # in a mask


@dataclass(frozen=True)
class Text:
    """A class's name or number, or a transcript."""

    text: str
    where: str
    from_folder: bool = False  # a folder's name may not be meant as a label


@dataclass(frozen=True)
class Boxes:
    classes: Sequence[int]
    corners: Array  # left, top, right and bottom, in fractions of the picture
    places: Sequence[str]  # where each was read
    crowds: Sequence[bool]
    categories: Mapping[int, str] = field(default_factory=dict)  # if the classes are ids of a file's own choosing


@dataclass(frozen=True)
class Mask:
    path: Path

    def read(self, frame: Frame, shape: tuple[int, int], classes: int | None) -> Array:
        """Class numbers, on rows and columns that cover the input. As in Pascal VOC, 255 is no class."""
        with opened(self.path) as image:
            plane = np.asarray(image).astype(np.int32)
        if plane.ndim == 3:
            if (plane[..., :3] != plane[..., :1]).any() and plane.shape[2] > 2:
                raise UsageError(f"the mask {self.path} is in colour: save class numbers, as a gray or palette PNG")
            plane = plane[..., 0]
        two_tone = not (plane == 1).any() if classes == 2 else classes is None and np.isin(plane, (0, 255)).all()
        if two_tone and plane.max() > 127:  # black and white
            plane = (plane > 127).astype(np.int32)
        classes = classes or 255
        if classes <= 255:
            plane = np.where(plane == 255, IGNORED, plane)
        if plane.max() >= classes:
            row, column = np.unravel_index(plane.argmax(), plane.shape)
            raise UsageError(
                f"{self.path}, row {row + 1}, column {column + 1}: there is no class {plane.max()}, "
                f"as the model has {classes}"
            )
        return frame.resample(plane, shape, IGNORED)


Label = Text | Boxes | Mask


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, row {row}: this is not UTF-8 text; save the file with that encoding") from None
