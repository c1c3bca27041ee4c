import pytest

from tests.models import KERNELS, build, fidelity, model


@pytest.mark.parametrize("group", [1, 2, 4])
@pytest.mark.parametrize("dilation", [1, 2])
def test_one_scale_serves_a_convolution_with_float_activations(group, dilation):
    attributes = f"group={group}, dilations=[{dilation},{dilation}]"
    proto = model(f"g (float[1,4,8,8] x) => (float[] y) {{ y = Conv<{attributes}>(x, w) }}", w=(8, 4 // group, 3, 3))
    data = build(proto, "tflite-dynamic", weights="per-tensor", opt_level=0).data
    assert min(fidelity(proto, data, kernels=kernels) for kernels in KERNELS) > 30
