"""Small models that really do their task, made by hand, with data whose labels are known."""

from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from tests.models import model

COLOURS = ("red", "green", "blue")
PIXELS = "--mean 0 --std 255"
CELL, SIDE = 8, 64


def colour_classifier():
    """Names the strongest colour."""
    return model(
        """g (float[1, 3, 8, 8] x) => (float[1, 3] logits) {
            conv = Conv(x, w)
            pooled = GlobalAveragePool(conv)
            flat = Flatten(pooled)
            logits = Gemm(flat, v)
        }""",
        w=np.eye(3).reshape(3, 3, 1, 1),
        v=24 * (np.eye(3) - 1 / 3),
    )


def colour_photos(folder, count=24, by_class=True):
    """Returns each file with its class. Every eighth is labelled with the wrong one."""
    rng, labelled = np.random.default_rng(0), {}
    for index in range(count):
        colour = index % 3
        label = (colour + (index % 8 == 7)) % 3
        pixels = rng.integers(0, 120, (8, 8, 3)) + rng.integers(40, 130) * np.eye(3, dtype=int)[colour]
        file = Path(folder, COLOURS[label] if by_class else "", f"photo{index}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(file)
        labelled[file] = label
    return labelled


def square_detector(far=1):
    """YOLOv8's head over 8x8 cells: finds each cell that is filled with a colour.

    With `far`, its boxes are that many times as large, so that their scale leaves the scores one step.
    """
    centres = (np.mgrid[:8, :8][::-1] + 0.5) * CELL
    proto = model(
        """g (float[1, 3, 64, 64] images) => (float[1, 7, 64] output0) {
            logits = Conv <strides = [8, 8]> (images, w, b)
            scores = Sigmoid(logits)
            shifts = Conv <strides = [8, 8]> (images, v)
            boxes = Add(shifts, cells)
            joined = Concat <axis = 1> (boxes, scores)
            output0 = Reshape(joined, shape)
        }""",
        w=np.broadcast_to(np.eye(3).reshape(3, 3, 1, 1) * 14 / CELL**2, (3, 3, 8, 8)).copy(),
        b=np.full(3, -9.0),
        v=np.random.default_rng(0).normal(0, 0.002, (4, 3, 8, 8)),
        cells=far * np.concatenate([centres, np.full((2, 8, 8), float(CELL))])[None],
        shape=np.array([1, 7, 64]),
    )
    onnx.helper.set_model_props(proto, {"names": str(dict(enumerate(COLOURS))), "stride": "8"})
    return proto


def scenes(folder, count=12, seed=0):
    """Pictures twice the input's width and one and a half times its height, which letterboxing fits to the cells.

    Returns each file with its squares' classes, and their left, top, width and height in pixels.
    """
    rng, labelled = np.random.default_rng(seed), {}
    Path(folder).mkdir(parents=True)
    for index in range(count):
        pixels, squares = rng.integers(0, 30, (96, 128, 3), np.uint8), []
        for cell in rng.choice(48, 3, replace=False):
            top, left, colour = 16 * int(cell // 8), 16 * int(cell % 8), int(rng.integers(3))
            pixels[top : top + 16, left : left + 16, colour] = rng.integers(190, 256)
            squares.append((colour, left, top, 16, 16))
        Image.fromarray(pixels).save(file := Path(folder, f"scene{seed}_{index}.png"))
        labelled[file] = squares
    return labelled


def write_yolo_labels(labelled):
    for file, squares in labelled.items():
        text = Path(str(file).replace("images", "labels")).with_suffix(".txt")
        text.parent.mkdir(parents=True, exist_ok=True)
        rows = (f"{c} {(x + w / 2) / 128} {(y + h / 2) / 96} {w / 128} {h / 96}\n" for c, x, y, w, h in squares)
        text.write_text("".join(rows))


def coco_labels(labelled, ids=(1, 2, 5)):
    images = [{"id": 7 * i, "file_name": file.name, "width": 128, "height": 96} for i, file in enumerate(labelled)]
    annotations = [
        {"image_id": image["id"], "category_id": ids[colour], "bbox": box, "iscrowd": "0"}
        for image, squares in zip(images, labelled.values())
        for colour, *box in squares
    ]
    categories = [{"id": number, "name": name} for number, name in zip(ids, COLOURS)]
    return {"images": images, "annotations": annotations, "categories": categories}


def colour_segmenter():
    """Class 0 is the dark background, and the others are the colours."""
    return model(
        "g (float[1, 3, 64, 64] x) => (float[1, 4, 64, 64] y) { y = Conv(x, w, b) }",
        w=12 * np.eye(4, 3, -1).reshape(4, 3, 1, 1),
        b=np.array([3.0, -3, -3, -3]),
    )
