"""--mean, --std, --bgr and --resize: where the data implies them, and where nothing would use them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from qcompiler.data.depths import BYTE_WHITE, check_units
from qcompiler.data.inputs import Input
from qcompiler.data.labels.indexes import is_yolo_data
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError


def with_implied_flags(options: Options, metadata: Mapping[str, str]) -> Options:
    """A data.yaml with one of Ultralytics' exports says how pictures are prepared, unless the flags do."""
    exported = {"names", "stride"} <= metadata.keys() and (is_yolo_data(options.calib) or is_yolo_data(options.eval))
    if not exported or options.mean or options.std or options.bgr:
        return options
    resize = "letterbox" if options.resize == Options.resize else options.resize
    return replace(options, mean=(0.0,), std=(float(BYTE_WHITE),), resize=resize)


def is_identity(options: Options) -> bool:
    """`--mean 0 --std 1` changes nothing, so it is true of any data."""
    return set(options.mean or (0,)) == {0} and set(options.std or (1,)) == {1}


def takes_pixels(options: Options) -> bool:
    """Whether the compiled file, or its metadata, is to say how pixels become an input."""
    return options.pixel_input or options.consumer not in (None, "web")


def check_integer_images(model_inputs: Sequence[Input], options: Options) -> None:
    """Integers hold pixels as they are, or shifted into a signed type. Dividing them would leave a few levels."""
    pictures = [model_input for model_input in model_inputs if model_input.channel_axis is not None]
    if not pictures or any(model_input.dtype.kind == "f" for model_input in pictures) or is_identity(options):
        return
    name, dtype = pictures[0].name, pictures[0].dtype
    if dtype == np.uint8:
        raise UsageError(f"'{name}' is uint8, so it takes pixels as they are: drop --mean and --std")
    if set(options.std or (1,)) != {1}:
        raise UsageError(f"'{name}' is {dtype}, so --std would round its pixels away: give --mean 128 --std 1")


def check_image_flags(model_inputs: Sequence[Input], options: Options, from_images: bool) -> None:
    """`from_images` is whether --calib or --eval held image files."""
    pictures = [model_input for model_input in model_inputs if model_input.channel_axis is not None]
    reads_files = from_images or options.metric is not None  # a metric may hand images to `predict`
    ranged = dict(options.input_range)
    states_range = (
        options.calib is None and "" not in ranged and any(model_input.name not in ranged for model_input in pictures)
    )
    if not is_identity(options):
        if not pictures:
            raise UsageError("--mean and --std are for images, and no input of the model looks like one: drop them")
        if not (reads_files or states_range or takes_pixels(options)):
            raise UsageError(
                "--input-range gives the range, so nothing would use --mean and --std: drop them or it"
                if ranged
                else "--mean and --std apply to image files, and the data is arrays, which must be what the model "
                "takes. Normalize the arrays and drop both flags; --pixel-input builds them into the file."
            )
        check_integer_images(model_inputs, options)
        if not reads_files:
            check_units(options)
    if options.consumer == "ultralytics" and (options.mean or options.std) and (from_images or states_range):
        _check_as_ultralytics_feeds(options)
    if options.bgr:
        channels = [(model_input.shape or ())[model_input.channel_axis or 0] for model_input in pictures]
        if all(count in (1, 2) for count in channels):
            raise UsageError("--bgr: no input of the model is a colour image")
        orders_flags = states_range and (options.mean or options.std)
        if not (reads_files or orders_flags or options.pixel_input or options.consumer == "mediapipe"):
            raise UsageError(
                "--bgr applies to image files and to --pixel-input, and there is neither. "
                "Drop it: arrays are given in the model's own order."
            )
    if options.resize != Options.resize and not reads_files:
        raise UsageError(f"--resize {options.resize} applies to image files, and the data holds none: drop it")


def _check_as_ultralytics_feeds(options: Options) -> None:
    if set(options.mean or (0,)) != {0} or set(options.std or (1,)) != {BYTE_WHITE} or options.bgr:
        raise UsageError("Ultralytics feeds RGB in 0..1, whatever the flags say: give --mean 0 --std 255, and no --bgr")
