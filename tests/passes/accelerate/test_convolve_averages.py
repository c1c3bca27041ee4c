import pytest

from tests.models import fused_ops, model
from tests.passes.comparing import with_and_without


@pytest.mark.parametrize(
    ("window", "convolved"),
    [
        ("kernel_shape=[2,2], strides=[2,2]", True),
        ("kernel_shape=[3,3], pads=[1,0,1,2], count_include_pad=1", True),
        ("kernel_shape=[3,3], pads=[1,1,1,1]", False),
        ("kernel_shape=[3,3], strides=[2,2], ceil_mode=1", False),
    ],
)
def test_a_pool_whose_windows_all_count_alike_is_a_convolution(window, convolved):
    text = f"g (float[N,8,32,32] x) => (float[N,8,?,?] y) {{ c = Conv(x, w)  y = AveragePool<{window}>(c) }}"
    data, decibels = with_and_without("convolve-averages", model(text, w=(8, 8, 1, 1)), "onnx-qdq")
    assert fused_ops(data).count("QLinearConv") == 1 + convolved and decibels > 40


def test_a_map_that_is_smaller_than_the_window_keeps_its_pool():
    body = "c = Conv(x, w)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)"
    source = model(f"g (float[1,16,1,600] x) => (float[1,16,?,?] y) {{ {body} }}", w=(16, 16, 1, 1))
    assert with_and_without("convolve-averages", source, "onnx-qdq")[1] >= 120
