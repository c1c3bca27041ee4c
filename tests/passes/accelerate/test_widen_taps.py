import pytest

from tests.models import codes, model, tflite_operators
from tests.passes.comparing import with_and_without


def stem(shape, attrs, weights):
    body = f"c = Conv<{attrs}>(x, w, b) y = Relu(c)"
    return model(f"g (float[{shape}] x) => (float[?,?,?,?] y) {{ {body} }}", w=weights, b=weights[:1])


def kernel_widths(data):
    return [op["inputs"][1]["shape"][2] for op in tflite_operators(data) if op["code"] == "CONV_2D"]


@pytest.mark.parametrize(
    ("target", "options"), [("tflite-int8", {}), ("tflite-int8", {"activations": "symmetric"}), ("tflite-uint8", {})]
)
@pytest.mark.parametrize(
    ("shape", "attrs", "weights"),
    [
        ("1,3,32,36", "strides=[2,2], pads=[3,3,3,3]", (32, 3, 7, 7)),
        ("N,1,24,32", "pads=[2,2,2,2]", (16, 1, 5, 5)),
        ("1,2,31,37", "dilations=[2,2], pads=[0,1,2,0]", (32, 2, 3, 5)),
        ("1,3,64,66", "strides=[8,8]", (32, 3, 8, 8)),
    ],
)
def test_every_code_stays_the_same(shape, attrs, weights, target, options):
    data, decibels = with_and_without("widen-taps", stem(shape, attrs, weights), target, "reference", **options)
    assert kernel_widths(data) == [1]
    assert codes(data).count("TRANSPOSE") <= 2
    assert decibels > 120


def test_wide_inputs_are_left():
    data, _ = with_and_without("widen-taps", stem("1,64,14,14", "pads=[1,1,1,1]", (64, 64, 3, 3)))
    assert kernel_widths(data) == [3]
