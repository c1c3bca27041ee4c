import numpy as np
import pytest

from tests.models import build, fidelity, model, samples
from tests.rewrites.decompositions.spatial import agrees, single


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, corners):
    call = f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(x, grid)'
    agrees(model(f"g (float[N,3,H,W] x, float[N,4,5,2] grid) => (float[N,3,4,5] y) {{ y = {call} }}"))


@pytest.mark.parametrize("target", ["tflite-fp32", "tflite-int8"])
def test_volume_sample(target):
    text = "g (float[2,3,4,5,6] x, float[2,2,3,4,3] grid) => (float[2,3,2,3,4] y) { y = GridSample(x, grid) }"
    agrees(model(text), target, 30)


@pytest.mark.parametrize(("shape", "size", "corners"), [("2,2,3", [2, 1, 4, 5], 0), ("2,3,4", [2, 1, 3, 4, 5], 1)])
def test_affine_grid(shape, size, corners):
    agrees(single(shape, f"AffineGrid<align_corners={corners}>(x, size)", size=size))


@pytest.mark.parametrize("target", ["tflite-fp32", "onnx"])
@pytest.mark.parametrize(
    "attrs",
    ["sampling_ratio=2", 'coordinate_transformation_mode="output_half_pixel"', 'mode="max"', "spatial_scale=0.5"],
)
def test_roi_align(attrs, target):
    call = f"RoiAlign<output_height=2, output_width=3, {attrs}>(x, boxes, images)"
    proto = model(f"g (float[2,3,9,8] x, float[R,4] boxes, int64[R] images) => (float[R,3,2,3] y) {{ y = {call} }}")
    boxes = np.array([[0, 0, 7, 8], [1.5, 2.2, 3.1, 2.9], [-3, 4, 12.5, 14]], np.float32)
    feeds = [samples(proto, R=count)[0] | {"boxes": boxes[:count]} for count in (3, 0, 2)]
    assert fidelity(proto, bytes(build(proto, target, calibration=feeds[:1]).data), feeds) > 90


def test_deformable_convolution():
    call = "DeformConv<group=2, offset_group=2, pads=[1,0,1,0], strides=[2,1], dilations=[1,2]>(x, w, offsets, b, mask)"
    inputs = "float[N,4,6,7] x, float[N,24,3,5] offsets, float[N,12,3,5] mask"
    agrees(model(f"g ({inputs}) => (float[N,6,3,5] y) {{ y = {call} }}", w=(6, 2, 3, 2), b=(6,)))
