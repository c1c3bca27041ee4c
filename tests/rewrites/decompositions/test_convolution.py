import pytest

from tests.models import KERNELS, model, tflite_operators
from tests.rewrites.decompositions.spatial import agrees, single, stays_integer

CASES = {
    "1-D": ("1,4,9", "strides=[2], pads=[2,1], dilations=[2]", (6, 4, 3)),
    "1-D dynamic": ("N,4,W", "pads=[1,1], group=2", (6, 2, 3)),
    "3-D": ("2,4,5,6,7", "strides=[2,1,2], pads=[1,0,1,2,1,0], dilations=[2,1,1], group=2", (6, 2, 2, 3, 3)),
    "3-D dynamic": ("N,4,D,H,W", 'auto_pad="SAME_UPPER", strides=[2,2,1]', (6, 4, 3, 3, 2)),
    "grouped": ("1,4,7,8", "group=2, pads=[1,1,1,1], strides=[2,2]", (6, 2, 3, 3)),
    "depthwise": ("1,3,7,8", "group=3, dilations=[2,2], pads=[2,2,2,2]", (6, 1, 3, 3)),
    "lower dynamic": ("N,4,H,W", 'auto_pad="SAME_LOWER", strides=[2,3]', (6, 4, 4, 3)),
}


def convolution(name):
    shape, attrs, weights = CASES[name]
    return single(shape, f"Conv<{attrs}>(x, w, b)", w=weights, b=(6,))


@pytest.mark.parametrize("name", CASES)
def test_every_form_is_exact_in_float_and_runs_in_integers(name):
    agrees(convolution(name))
    stays_integer(convolution(name))


@pytest.mark.parametrize("target", ["tflite-uint8", "tflite-int16x8", "tflite-dynamic", "tflite-fp16"])
@pytest.mark.parametrize("name", ["1-D", "grouped", "depthwise"])
def test_other_schemes(name, target):
    agrees(convolution(name), target, 25, KERNELS)


@pytest.mark.parametrize(("weights", "group"), [("6,4,3,3", 1), ("8,1,3,3", 4)])
def test_weights_may_be_an_input(weights, group):
    agrees(model(f"g (float[1,4,5,5] x, float[{weights}] w) => (float[1,?,3,3] y) {{ y = Conv<group={group}>(x, w) }}"))


def test_an_old_runtime_can_refuse_groups():
    data = agrees(convolution("grouped"))
    assert [op["version"] for op in tflite_operators(data) if op["code"] == "CONV_2D"] == [6]
