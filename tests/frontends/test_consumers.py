import io
import json
import zipfile

import numpy as np
import onnx
import pytest
import tflite
from flatbuffers import encode, packer, table

import qcompiler
from qcompiler.cli.main import main
from tests.models import build, model, run, run_onnx, samples, worst_sqnr

WIDTH, HEIGHT = 16, 8
HEAD = """head (float[1,3,8,16] images) => (float[{shape}] y) {{
    features = Conv(images, w)
    rows = Reshape(features, flat)
    {tail}
}}"""
JOINED = """boxes = Slice(rows, zero, four, one)
    rest = Slice(rows, four, twelve, one)
    scores = Sigmoid(rest)
    y = Concat<axis=1>(boxes, scores)"""
CLASSIFIER = """classifier (float[1,3,8,8] x) => (float[1,4] y) {
    features = Conv(x, w)
    pooled = GlobalAveragePool(features)
    y = Flatten(pooled)
}"""


def yolo(end_to_end=False, joined=True, **facts):
    """A head of 12 numbers an anchor, with two classes."""
    tail = "y = Transpose<perm=[0,2,1]>(rows)" if end_to_end else JOINED if joined else "y = Relu(rows)"
    text = HEAD.format(shape="1,128,12" if end_to_end else "1,12,128", tail=tail)
    proto = model(text, w=(12, 3, 1, 1), flat=[1, 12, 128], zero=[0], one=[1], four=[4], twelve=[12])
    known = {"author": "Ultralytics", "task": "detect", "names": "{0: 'cat', 1: 'dog'}", "end2end": str(end_to_end)}
    onnx.helper.set_model_props(proto, known | facts)
    return proto


def member(data, name):
    return zipfile.ZipFile(io.BytesIO(data)).read(name).decode()


def nhwc(feeds):
    return [{name: np.moveaxis(value, 1, -1).copy() for name, value in sample.items()} for sample in feeds]


@pytest.fixture
def labels(tmp_path):
    def write(*names):
        path = tmp_path / "labels.txt"
        path.write_text("\r\n".join(names) + "\r\n", encoding="utf-8-sig")
        return path

    return write


@pytest.mark.parametrize(
    ("proto", "channels_last", "xs"),
    [
        (yolo(), False, [0, 2]),
        (yolo(joined=False), True, [0, 2]),
        (yolo(task="segment"), False, [0, 2]),
        (yolo(task="pose", kpt_shape="[2, 3]"), False, [0, 2, 6, 9]),
        (yolo(head="RTDETRDecoder"), False, []),
        (yolo(end_to_end=True), False, []),
        (yolo(end_to_end=True, task="pose", kpt_shape="[3, 2]"), True, [0, 2, 6, 8, 10]),
    ],
)
def test_ultralytics_coordinates_are_fractions_of_the_image(proto, channels_last, xs):
    feeds = samples(proto, 2)
    data = build(proto, "tflite-fp32", for_="ultralytics", channels_last=channels_last).data
    units = np.ones(12)
    units[xs], units[[x + 1 for x in xs]] = WIDTH, HEIGHT
    results = run(data, nhwc(feeds) if channels_last else feeds)
    pixels = [{"y": r["y"] * (units if r["y"].shape[-1] == 12 else units[:, None])} for r in results]
    assert worst_sqnr(run_onnx(proto, feeds), pixels) > 80


def test_ultralytics_metadata_is_zipped_on_and_the_verdict_keeps_its_parts(labels):
    result = build(yolo(), for_="ultralytics", labels=labels("Katze", "Hündin"), no_verify=False, opt_level=1)
    facts = json.loads(member(result.data, "metadata.json"))
    assert (facts["task"], facts["imgsz"], facts["names"]) == ("detect", [8, 16], {"0": "Katze", "1": "Hündin"})
    (output,) = result.report["outputs"]
    assert len(output["parts"]) == 2 and output["sqnr_db"] > 15


def test_the_flag_is_suggested_for_a_model_by_ultralytics(tmp_path, capsys):
    onnx.save(yolo(), tmp_path / "yolo.onnx")
    main([str(tmp_path / "yolo.onnx"), "--target", "tflite-fp32", "--no-verify", "-o", str(tmp_path / "yolo.tflite")])
    assert "--for ultralytics" in "".join(capsys.readouterr())


def follow(root, *path):
    """A table under a flatbuffer's table. A step is a field number, or one in a list for a vector's first table."""
    for step in path:
        offset = root.Offset(4 + 2 * np.ravel(step).item())
        pointer = root.Vector(offset) if isinstance(step, list) else root.Pos + offset
        root = table.Table(root.Bytes, root.Indirect(pointer))
    return root


def mediapipe_normalization(data):
    root = tflite.Model.GetRootAs(data)
    entry = next(e for e in map(root.Metadata, range(root.MetadataLength())) if e.Name() == b"TFLITE_METADATA")
    blob = root.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
    assert blob[4:8] == b"M001"
    options = follow(table.Table(blob, encode.Get(packer.uoffset, blob, 0)), [3], [2], [4], 1)
    return [encode.Get(packer.float32, blob, options.Vector(options.Offset(field))) for field in (4, 6)]


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        ({"mean": [127.5], "std": [64]}, np.float32),
        ({"mean": [124, 116, 104], "std": [58, 57, 59]}, np.float32),
        ({"mean": [127.5], "std": [64], "bgr": True}, np.float32),
        ({"mean": [127.5], "std": [64], "pixel_input": True}, np.uint8),
    ],
)
def test_pixels_normalized_as_the_mediapipe_metadata_says_give_the_sources_answer(flags, dtype, labels):
    proto, pixels = model(CLASSIFIER, w=(4, 3, 3, 3)), np.random.default_rng(0).integers(0, 256, (8, 1, 8, 8, 3))
    inputs = (pixels[..., :: -1 if flags.get("bgr") else 1] - np.array(flags["mean"])) / flags["std"]
    feeds = [{"x": np.moveaxis(image, -1, 1).astype(np.float32)} for image in inputs]
    data = build(proto, "tflite-fp32", for_="mediapipe", labels=labels(*"abcd"), calibration=feeds, **flags).data
    mean, std = mediapipe_normalization(data)
    results = run(data, [{"x": ((image - mean) / std).astype(dtype)} for image in pixels])
    assert worst_sqnr(run_onnx(proto, feeds), results) > 60
    assert member(data, "labels.txt") == "a\nb\nc\nd\n"


@pytest.mark.parametrize(
    ("proto", "flags", "message"),
    [
        (yolo(), {"for_": "ultralytics", "io": "uint8"}, "float or int8"),
        (yolo(), {"for_": "ultralytics", "labels": "abc"}, "3 names for 2 classes"),
        (yolo(names="{"), {"for_": "ultralytics"}, "unreadable 'names'"),
        (model(CLASSIFIER, w=(4, 3, 3, 3)), {"for_": "ultralytics"}, "no class names"),
        (yolo(), {"for_": "mediapipe"}, "say how pixels become"),
        (yolo(), {"for_": "mediapipe", "io": "int8"}, "float or uint8"),
        (yolo(), {"for_": "mediapipe", "std": [255], "labels": "abc"}, "no output has the 3 classes"),
        (yolo(), {"for_": "mediapipe", "std": [255], "labels": ""}, "is empty"),
        (model("m (float[1,4] x) => (float[1,4] y) { y = Relu(x) }"), {"for_": "mediapipe"}, "batch of images"),
        (model(CLASSIFIER.replace("1,3,8", "1,1,8"), w=(4, 1, 3, 3)), {"for_": "mediapipe"}, "3 or 4 channels"),
        (model(CLASSIFIER.replace("[1,", "[2,"), w=(4, 3, 3, 3)), {"for_": "mediapipe"}, "one image at a time"),
        (yolo(), {"for_": "web", "io": "int8"}, "float or uint8"),
        (model(CLASSIFIER.replace("[1,", "[N,"), w=(4, 3, 3, 3)), {"for_": "web"}, "set those of 'x' with --shape"),
        (model("m (float[4] x) => (int64[1,?] y) { y = NonZero(x) }"), {"for_": "web"}, "'y' depends on the data"),
    ],
)
def test_what_a_consumer_would_misread_is_refused(proto, flags, message, labels):
    with pytest.raises(qcompiler.CompileError, match=message):
        build(proto, **flags | ({"labels": labels(*flags["labels"])} if "labels" in flags else {}))
