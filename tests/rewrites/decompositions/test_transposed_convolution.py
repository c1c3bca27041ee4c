import pytest

from tests.models import KERNELS, codes
from tests.rewrites.decompositions.spatial import agrees, single, stays_integer

CASES = {
    "same": ("1,4,5,6", "strides=[2,2], pads=[1,1,1,1]", (4, 6, 4, 4)),
    "cropped": ("2,4,5,6", "strides=[2,3], pads=[1,1,1,0], output_padding=[1,2]", (4, 6, 3, 3)),
    "gaps": ("1,4,5,6", "strides=[3,2]", (4, 6, 2, 1)),
    "dilated": ("1,4,5,6", "strides=[2,1], dilations=[2,3], pads=[1,0,0,2]", (4, 6, 3, 2)),
    "output shape": ("1,4,5,6", "strides=[3,2], output_shape=[16,10]", (4, 6, 3, 3)),
    "upper": ("1,4,5,6", 'strides=[2,2], auto_pad="SAME_UPPER"', (4, 6, 3, 3)),
    "lower": ("1,4,5,6", 'strides=[2,2], auto_pad="SAME_LOWER"', (4, 6, 3, 3)),
    "grouped": ("1,4,5,6", "strides=[2,2], pads=[2,1,3,1], group=2", (4, 3, 5, 4)),
    "dynamic": ("N,4,H,W", "strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]", (4, 6, 3, 3)),
    "1-D": ("1,4,7", "strides=[4], pads=[2,2]", (4, 6, 8)),
    "1-D dynamic": ("1,4,W", "strides=[4], pads=[2,2]", (4, 6, 8)),
    "3-D": ("1,4,3,4,5", "strides=[2,1,2], pads=[1,0,0,0,1,1]", (4, 6, 3, 2, 2)),
}


def transposed(name):
    shape, attrs, weights = CASES[name]
    return single(shape, f"ConvTranspose<{attrs}>(x, w, b)", w=weights, b=(6,))


@pytest.mark.parametrize("name", CASES)
def test_every_form_is_exact_in_float_and_runs_in_integers(name):
    agrees(transposed(name))
    stays_integer(transposed(name))


@pytest.mark.parametrize("target", ["tflite-uint8", "tflite-int16x8", "tflite-dynamic", "tflite-fp16"])
def test_other_schemes(target):
    assert "TRANSPOSE_CONV" in codes(agrees(transposed("same"), target, 25, KERNELS))


def test_col2im():
    call = "Col2Im<strides=[2,1], pads=[1,0,1,1], dilations=[1,2]>(x, image, block)"
    agrees(single("N,12,12", call, image=[6, 5], block=[3, 2]))
