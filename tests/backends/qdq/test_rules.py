import pytest

from tests.models import build, fidelity, model


@pytest.mark.parametrize("options", [{}, {"keep_float": ["pooled"]}])
@pytest.mark.parametrize(
    "attributes", ["dilations=[2,1]", "strides=[2,2], ceil_mode=1, count_include_pad=1", "strides=[2,2], ceil_mode=1"]
)
def test_an_average_pool_stays_right_when_onnx_runtime_fuses_it(attributes, options):
    nodes = f"a = Conv(x, w)  pooled = AveragePool<kernel_shape=[3,3], {attributes}>(a)  y = Conv(pooled, w)"
    proto = model(f"g (float[1,3,6,6] x) => (float[] y) {{ {nodes} }}", w=(3, 3, 1, 1))
    assert fidelity(proto, build(proto, "onnx-qdq", opt_level=0, **options).data) > 25
