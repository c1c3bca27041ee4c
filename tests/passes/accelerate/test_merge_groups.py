import numpy as np
import pytest

from tests.models import build, fidelity, model, tflite_operators
from tests.passes.comparing import onnx_weight_shapes, with_and_without


def grouped(groups, inputs, outputs, side=16):
    ports = f"(float[N,{groups * inputs},{side},{side}] x) => (float[N,{groups * outputs},{side},{side}] y)"
    text = f"g {ports} {{ y = Conv<group={groups}, pads=[1,1,1,1]>(x, w, b) }}"
    return model(text, w=(groups * outputs, inputs, 3, 3), b=(groups * outputs,))


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "merged"), [(8, 4, 4, 16), (4, 3, 4, 12), (16, 1, 2, 8), (3, 8, 8, 8), (8, 1, 1, 1)]
)
def test_groups_are_joined_for_onnx_runtime(groups, inputs, outputs, merged):
    data, decibels = with_and_without("merge-groups", grouped(groups, inputs, outputs), "onnx-qdq")
    assert onnx_weight_shapes(data) == [(groups * outputs, merged, 3, 3)] and decibels >= 120


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8"])
@pytest.mark.parametrize(("side", "merged"), [(16, 8), (7, 4)])
def test_and_for_xnnpack_where_the_map_is_large(target, side, merged):
    data, decibels = with_and_without("merge-groups", grouped(8, 4, 4, side), target)
    shapes = [op["inputs"][1]["shape"] for op in tflite_operators(data) if op["code"] == "CONV_2D"]
    assert shapes == [[32, 3, 3, merged]] and decibels >= 120


@pytest.mark.parametrize(("dtype", "groups", "channels"), [(np.uint8, 8, 16), (np.int8, 8, 16), (np.int8, 1, 3)])
def test_added_weights_are_zeros_whatever_a_sources_zero_points(dtype, groups, channels):
    rng, middle = np.random.default_rng(0), 128 * (dtype == np.uint8)
    source = model(
        f"""g (float[1,{channels},16,16] x) => (float[1,16,14,14] y) {{
            q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
            w = DequantizeLinear<axis=0>(codes, steps, zeros)  c = Conv<group={groups}>(d, w)
            r = QuantizeLinear(c, step, zero)  y = DequantizeLinear(r, step, zero)
        }}""",
        step=np.float32(0.04),
        zero=np.uint8(128),
        codes=(rng.integers(-60, 60, (16, channels // groups, 3, 3)) + middle).astype(dtype),
        steps=np.full(16, 0.005, np.float32),
        zeros=(rng.integers(-40, 40, 16) + middle).astype(dtype),
    )
    assert fidelity(source, build(source, "onnx-qdq").data) > 40
