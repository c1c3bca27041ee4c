import pytest

from tests.models import model
from tests.rewrites.decompositions.spatial import agrees, single, stays_integer

WINDOWS = [
    ("1,3,9", "kernel_shape=[3], strides=[2], pads=[1,0], ceil_mode=1"),
    ("1,3,8,10", "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
    ("1,3,8,5", "kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1"),
    ("N,3,H,W", "kernel_shape=[3,3], strides=[2,3], pads=[1,0,0,1], ceil_mode=1"),
    ("N,3,H,W", 'kernel_shape=[3,4], strides=[2,2], auto_pad="SAME_LOWER"'),
    ("1,3,9,8", "kernel_shape=[3,2], strides=[2,1], dilations=[2,3], pads=[1,1,2,0], ceil_mode=1"),
    ("N,2,5,6,7", "kernel_shape=[2,3,2], strides=[2,2,1], pads=[1,1,0,0,1,1], ceil_mode=1"),
]


@pytest.mark.parametrize("op", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, ", "LpPool<p=3, "])
@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_every_window(op, shape, window):
    agrees(single(shape, f"{op}{window}>(x)"))


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8", "tflite-int16x8"])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_pools_stay_integer(op, target):
    stays_integer(single(WINDOWS[1][0], f"{op}<{WINDOWS[1][1]}>(x)"), target)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(("shape", "window"), WINDOWS[::3])
def test_indices(shape, window, order):
    agrees(single(shape, f"MaxPool<{window}, storage_order={order}>(x)", outputs="float y, int64 i"))


def test_unpooling_puts_maxima_back():
    window = "kernel_shape=[2,2], strides=[2,2]"
    body = f"p, i = MaxPool<{window}>(x) y = MaxUnpool<{window}>(p, i)"
    agrees(model(f"g (float[N,3,4,6] x) => (float[N,3,4,6] y) {{ {body} }}"))


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(op):
    agrees(single("N,3,H,W", f"{op}(x)"))


def test_local_response():
    agrees(single("N,6,H,W", "LRN<size=3, alpha=0.5>(x)"))
