"""Pictures of digits, drawn with Pillow's built-in font and distorted at random."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIDE = 28
MEAN, STD = 0, 255  # the model takes (pixel - MEAN) / STD
_CANVAS = 2 * SIDE  # drawn large and then reduced, for soft edges
_FONT = ImageFont.load_default(40)


def draw_digit(digit: int, rng: np.random.Generator) -> Image.Image:
    """A light digit on a dark and noisy ground, SIDE pixels square."""
    image, centre = Image.new("L", (_CANVAS, _CANVAS)), np.full(2, _CANVAS / 2)
    pen = ImageDraw.Draw(image)
    pen.text(tuple(centre), str(digit), 255, _FONT, "mm", stroke_width=int(rng.integers(0, 3)))
    pen.line(rng.uniform(0, _CANVAS, 4).tolist(), int(rng.integers(0, 256)), 2)  # a scratch
    warp = np.eye(2) + rng.uniform(-0.3, 0.3, (2, 2))
    shift = centre - warp @ centre + rng.uniform(-6, 6, 2)
    affine = np.column_stack([warp, shift]).ravel().tolist()
    image = image.transform(image.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
    image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))).reduce(_CANVAS // SIDE)
    pixels = np.asarray(image) * rng.uniform(0.5, 1) + rng.normal(20, 20, (SIDE, SIDE))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def draw_digits(count: int, seed: int) -> tuple[list[Image.Image], np.ndarray]:
    """Pictures, and the digit in each."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 10
    return [draw_digit(label, rng) for label in labels], labels


def as_inputs(images: list[Image.Image]) -> np.ndarray:
    """One model input of 1 x 1 x SIDE x SIDE for each picture, stacked."""
    return (np.stack(images).astype(np.float32)[:, None, None] - MEAN) / STD
