import numpy as np
import pytest

from tests.models import build, codes, fidelity, model
from tests.rewrites.decompositions.spatial import agrees, floats, single, stays_integer

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    'mode="nearest"',
    'mode="nearest", nearest_mode="floor"',
    'mode="linear"',
    'mode="cubic", exclude_outside=1',
    'mode="linear", antialias=1',
]


def by_scales(shape, attrs, *scales):
    return single(shape, f'Resize<{attrs}>(x, "", scales)', scales=floats(*scales))


def by_sizes(shape, attrs, *sizes):
    return single(shape, f'Resize<{attrs}>(x, "", "", sizes)', sizes=list(sizes))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", FILTERS)
def test_every_mode(kind, transform):
    attrs = f'{kind}, coordinate_transformation_mode="{transform}"'
    agrees(by_sizes("1,2,6,7", attrs, 1, 2, 15, 4))
    agrees(by_scales("N,2,H,W", attrs, 1, 1, 0.6, 2))


@pytest.mark.parametrize(
    "proto",
    [
        by_scales("1,3,7", 'mode="linear"', 1, 1, 2),
        by_scales("N,5,6,3", 'mode="linear"', 1, 2, 3, 1),
        by_scales("1,2,3,4,5", 'mode="linear"', 1, 1, 2, 2, 2),
        by_scales("N,2,H,W", 'mode="linear", coordinate_transformation_mode="align_corners"', 1, 1, 2, 2),
        by_scales("N,2,H,W", 'mode="nearest"', 1, 1, 2, 3),
        by_sizes("N,2,H,W", 'mode="linear", axes=[3,2]', 5, 16),
        by_scales("1,2,33,33", 'mode="linear", coordinate_transformation_mode="asymmetric"', 1, 1, 37 / 33, 2),
    ],
)
def test_an_exact_operator_is_used(proto):
    assert any(code.startswith("RESIZE") for code in codes(agrees(proto)))
    stays_integer(proto)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_sizes_of_another_tensor(mode):
    body = f'a = Shape<end=2>(x) b = Shape(z) s = Concat<axis=0>(a, b) y = Resize<mode="{mode}">(x, "", "", s)'
    agrees(model(f"g (float[N,2,D,D] x, float[H,W] z) => (float[N,2,H,W] y) {{ {body} }}"))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    agrees(by_sizes("1,2,6,7", f'mode="linear", axes=[2,3], keep_aspect_ratio_policy="{policy}"', 9, 9))


def test_crop_and_resize():
    call = 'Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=3.0>'
    roi = floats(0, 0, 0.2, -0.3, 1, 1, 1.2, 0.8)
    agrees(single("1,2,6,7", f'{call}(x, roi, "", sizes)', roi=roi, sizes=[1, 2, 5, 4]))


def test_gathering_stays_integer():
    stays_integer(by_sizes("1,2,6,7", 'mode="cubic"', 1, 2, 15, 4))


def test_scales_that_arrive_at_run_time():
    source = model("g (float[1,2,4,4] x, float[4] s) => (float[A,B,C,D] y) { y = Resize(x, , s) }")
    feeds = [{"x": np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4), "s": np.float32([1, 1, 2, 1.5])}]
    assert fidelity(source, build(source, "tflite-fp32", calibration=feeds).data, feeds) > 100
