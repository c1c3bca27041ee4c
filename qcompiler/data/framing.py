"""Where a picture lies in the model's input, once --resize has fitted it."""

from dataclasses import dataclass

import numpy as np

from qcompiler.ir import Array

Size = tuple[int, int]  # width and height


@dataclass(frozen=True)
class Frame:
    """In the input's pixels. A cropped picture reaches beyond the input, and a letterboxed one falls short of it."""

    left: float
    top: float
    width: float
    height: float
    canvas: Size

    @staticmethod
    def of(picture: Size, canvas: Size, resize: str) -> "Frame":
        if resize == "stretch":
            return Frame(0, 0, *canvas, canvas)
        gains = [outer / inner for outer, inner in zip(canvas, picture)]
        if resize == "crop":
            width, height = (side * max(gains) for side in picture)
            return Frame((canvas[0] - width) / 2, (canvas[1] - height) / 2, width, height, canvas)
        # An odd pixel of padding goes last, as in Ultralytics' letterbox.
        width, height = (max(round(side * min(gains)), 1) for side in picture)
        return Frame((canvas[0] - width) // 2, (canvas[1] - height) // 2, width, height, canvas)

    def to_input(self, corners: Array) -> Array:
        """Boxes, from fractions of the picture to fractions of the input."""
        pixels = corners * np.tile([self.width, self.height], 2) + np.tile([self.left, self.top], 2)
        return np.asarray(np.clip(pixels / np.tile(self.canvas, 2), 0, 1))

    def resample(self, plane: Array, shape: tuple[int, int], padding: int) -> Array:
        """A plane that covers the picture, as the nearest values on rows and columns that cover the input."""
        sides = zip(shape, self.canvas[::-1], (self.top, self.left), (self.height, self.width), plane.shape)
        rows, columns = (
            np.floor(((np.arange(count) + 0.5) * canvas / count - start) / extent * size).astype(int).clip(-1, size)
            for count, canvas, start, extent, size in sides
        )
        return np.asarray(np.pad(plane, 1, constant_values=padding)[np.ix_(rows + 1, columns + 1)])
