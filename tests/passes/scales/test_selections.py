import numpy as np
import pytest

from tests.models import KERNELS, build, codes, fidelity, model, samples

# `far` is a thousand times as large as `x`, and `below` never above it.
FAR = "square = Mul(z, z)  far = Mul(square, thousand)  below = Sub(floor, far)"
BODIES = {
    "max": "y = Max(x, below)",
    "min": "y = Min(far, x)",
    "chain": "y = Max(below, x, z)",
    "constant": "y = Max(x, limits)",
    "where": "keep = Greater(row, floor)  y = Where(keep, x, far)",
    "where_constant": "y = Where(always, x, limits)",
    "reshaped": "turned = Transpose(below)  y = Max(x, turned)",
    "sliced": "both = Concat <axis = 0> (far, z)  part = Slice(both, zero, count)  y = Min(x, part)",
}
CONSTANTS = {
    "thousand": 1000.0,
    "floor": -9.0,
    "limits": np.where(np.arange(16) % 2, -5e3, -0.5),
    "row": np.ones(16),
    "zero": [0],
    "count": [16],
}


def graph(body, outputs="float[16,16] y"):
    inputs = "float[16,16] x, float[16,16] z, bool[16] always"
    proto = model(f"g ({inputs}) => ({outputs}) {{ {FAR}  {body} }}", **CONSTANTS)
    return proto, [s | {"z": np.abs(s["z"]) + 1, "always": np.ones(16, bool)} for s in samples(proto)]


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8", "onnx-qdq"])
@pytest.mark.parametrize("name", BODIES)
def test_a_far_operand_leaves_the_result_its_own_grid(name, target):
    proto, feeds = graph(BODIES[name])
    data = build(proto, target, calibration=feeds, eval=feeds, opt_level=0).data
    for kernels in KERNELS if target.startswith("tflite") else ["onnx"]:
        assert fidelity(proto, data, feeds, kernels) > 30


def test_a_far_operand_keeps_its_range_for_other_readers():
    proto, feeds = graph("y = Max(x, below)  other = Neg(below)", "float[16,16] y, float[16,16] other")
    assert fidelity(proto, build(proto, calibration=feeds, eval=feeds, opt_level=1).data, feeds) > 25


def test_a_small_operand_keeps_its_grid_for_other_readers():
    proto, feeds = graph("y = Max(x, far)  other = Tanh(x)", "float[16,16] y, float[16,16] other")
    assert fidelity(proto, build(proto, calibration=feeds, eval=feeds, opt_level=1).data, feeds) > 25


def test_like_operands_need_no_conversion():
    proto = model("g (float[16,16] x, float[16,16] z) => (float[16,16] y) { y = Max(x, z) }")
    assert codes(build(proto, integer_only=True).data) == ["QUANTIZE", "QUANTIZE", "MAXIMUM", "DEQUANTIZE"]
