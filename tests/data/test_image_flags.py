"""--mean, --std, --bgr and --resize are used or refused."""

import numpy as np
import pytest
from PIL import Image

import qcompiler
from tests.data.test_dataset import X, convolution
from tests.models import model, run, run_onnx, worst_sqnr

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 6, 8, 3), np.uint8)
IMAGES = object()
VECTOR = model("g (float[1, 2] x) => (float[1, 4] y) { y = MatMul(x, w) }", w=(2, 4))
GRAY = model("g (float[1,1,6,8] x) => (float[1,4,6,8] y) { y = Conv(x, w) }", w=(4, 1, 1, 1))


def of_integers(dtype="uint8", channels_last=False):
    shape, perm = ("1,6,8,3", "0,3,1,2") if channels_last else ("1,3,6,8", "0,1,2,3")
    text = f"""g ({dtype}[{shape}] x) => (float[1,4,6,8] y) {{
        f = Cast <to = 1> (x)  t = Transpose <perm = [{perm}]> (f)  s = Div(t, white)  y = Conv(s, w)
    }}"""
    return model(text, w=(4, 3, 1, 1), white=255.0)


def compiled(folder, proto, options):
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    given = {key: folder if value is IMAGES else value for key, value in options.items()}
    return qcompiler.compile(proto, **{"opt_level": 1, "no_verify": True} | given)


@pytest.mark.parametrize(
    ("proto", "options", "cause"),
    [
        (convolution(), {"calib": X, "std": 255}, "the data is arrays"),
        (convolution(), {"calib": X, "eval": X, "mean": 128, "std": 60}, "the data is arrays"),
        (convolution(), {"input_range": "0,1", "std": 255}, "--input-range gives the range"),
        (convolution(), {"mean": 0.5, "std": 0.5}, "look like 0..1 units"),
        (convolution(), {"calib": X, "pixel_input": True, "mean": 0.5, "std": 0.25}, "look like 0..1 units"),
        (convolution(), {"calib": IMAGES, "mean": 0, "std": 1 / 255}, "look like 0..1 units"),
        (convolution(), {"calib": X, "bgr": True}, "--bgr applies to image files"),
        (convolution(), {"calib": X, "resize": "crop"}, "--resize crop applies to image files"),
        (convolution(), {"calib": IMAGES, "std": 1, "for": "ultralytics"}, "Ultralytics feeds RGB in 0..1"),
        (VECTOR, {"std": 255}, "no input of the model looks like one"),
        (GRAY, {"calib": IMAGES, "std": 255, "bgr": True}, "no input of the model is a colour image"),
        (of_integers(), {"calib": IMAGES, "std": 255}, "takes pixels as they are"),
        (of_integers(), {"std": 255, "pixel_input": True}, "takes pixels as they are"),
        (of_integers("int8"), {"calib": IMAGES, "mean": 128, "std": 128}, "would round its pixels away"),
        (of_integers("int8"), {"calib": IMAGES, "mean": 128, "pixel_input": True}, "needs a float or uint8"),
    ],
)
def test_a_flag_that_would_do_nothing_or_harm_is_refused(tmp_path, proto, options, cause):
    with pytest.raises(qcompiler.UsageError, match=cause):
        compiled(tmp_path, proto, options)


@pytest.mark.parametrize(
    ("proto", "options"),
    [
        (convolution(), {"calib": X, "mean": 0, "std": 1}),
        (convolution(), {"calib": X, "eval": IMAGES, "mean": 128, "std": 60, "bgr": True, "resize": "crop"}),
        (convolution(), {"calib": X, "mean": 128, "std": 60, "for": "mediapipe", "bgr": True}),
        (convolution(), {"mean": [103, 116, 123], "std": 58, "bgr": True}),
        (of_integers(), {"calib": IMAGES, "mean": 0, "std": 1, "bgr": True}),
        (of_integers("int8"), {"calib": IMAGES, "mean": 128}),
    ],
)
def test_a_flag_with_a_use_is_taken(tmp_path, proto, options):
    assert compiled(tmp_path, proto, options).data


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("bgr", [False, True])
def test_pixels_are_rgb_for_a_uint8_input_too(tmp_path, target, channels_last, bgr):
    proto, ordered = of_integers(channels_last=channels_last), PIXELS[:, None, ..., :: -1 if bgr else 1]
    feeds = [{"x": np.ascontiguousarray(x if channels_last else np.moveaxis(x, -1, 1))} for x in ordered]
    options = {"calib": feeds, "pixel_input": True, "bgr": bgr, "target": target, "no_verify": False}
    result = compiled(tmp_path, proto, options)
    assert worst_sqnr(run_onnx(proto, feeds), run(result.data, [{"x": x[None]} for x in PIXELS])) > 30
    assert result.report["outputs"][0]["sqnr_db"] > 30
