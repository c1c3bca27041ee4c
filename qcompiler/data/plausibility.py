"""Refusing a set of samples that cannot be what the model will meet, though each one fits it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.data.depths import BYTE_WHITE, in_deep_units, in_unit_range
from qcompiler.data.image_flags import is_identity, takes_pixels
from qcompiler.data.inputs import Input
from qcompiler.data.samples import Samples
from qcompiler.ir import Array
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError

_FEWEST_FOR_BLANK = 16  # values; fewer may well be equal
_MOST_LEVELS, _FEWEST_LEVELS = 16 * BYTE_WHITE, 8


@dataclass
class _Seen:
    """What one input held."""

    first: Array
    varies: bool = False  # between samples
    low: float = np.inf
    high: float = -np.inf

    def add(self, values: Array) -> None:
        self.varies = self.varies or not np.array_equal(values, self.first)
        if values.size:
            self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))

    @property
    def blank(self) -> bool:
        return self.low == self.high and self.first.size >= _FEWEST_FOR_BLANK


def check_plausible(samples: Samples, model_inputs: Sequence[Input], options: Options, where: str) -> None:
    """Reads every sample, so that a bad one shows before any work is done."""
    seen: dict[Input, _Seen] = {}
    for sample in samples:
        for model_input in model_inputs:
            seen.setdefault(model_input, _Seen(sample[model_input.name])).add(sample[model_input.name])
    _check_variety(seen, len(samples), where)
    if not samples.from_images:
        _check_pixel_range(seen, options, where)


def _check_variety(seen: dict[Input, _Seen], count: int, where: str) -> None:
    """A side input may be constant, as a mask of ones or an empty state is. A model's only photo may not."""
    cure = "Such data neither calibrates nor scores a file: give real samples."
    pictures = [model_input for model_input in seen if model_input.channel_axis is not None]
    photo_alone = len(pictures) == 1 and (pictures[0].shape or ())[pictures[0].channel_axis or 0] == 3
    all_flat = all(each.low >= each.high for each in seen.values())
    for model_input, each in seen.items():
        if each.blank and (
            (all_flat and (model_input.dtype.kind == "f" or count > 1)) or (photo_alone and model_input in pictures)
        ):
            raise UsageError(f"{where} is blank: '{model_input.name}' is {each.low:g} throughout. {cure}")
    if count > 1 and any(each.first.size for each in seen.values()) and not any(e.varies for e in seen.values()):
        raise UsageError(f"{where}: all {count} samples are the same. {cure}")


def _check_pixel_range(seen: dict[Input, _Seen], options: Options, where: str) -> None:
    """Arrays must be of the size that --mean and --std make of pixels."""
    unused = is_identity(options) and not (takes_pixels(options) and (options.mean or options.std))
    if unused or in_deep_units(options) or in_unit_range(options):
        return
    std = options.std or (1,)
    pictures = {
        model_input: each
        for model_input, each in seen.items()
        if model_input.channel_axis is not None and model_input.dtype.kind == "f"
    }
    spans = [each.high - each.low for each in pictures.values() if each.varies]
    if spans and (min(spans) * min(std) > _MOST_LEVELS or max(spans) * max(std) < _FEWEST_LEVELS):
        model_input, each = next(pair for pair in pictures.items() if pair[1].varies)
        mean = np.mean(options.mean or 0)
        raise UsageError(
            f"{where}: '{model_input.name}' covers {each.low:.4g}..{each.high:.4g}, but --mean and --std make about "
            f"{-mean / np.mean(std):.4g}..{(BYTE_WHITE - mean) / np.mean(std):.4g} of pixels. "
            "They are not applied to arrays, which must be what the model takes, already normalized."
        )
