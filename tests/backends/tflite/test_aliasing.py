import pytest

from tests.models import KERNELS, build, fidelity, model


@pytest.mark.parametrize("batch", ["2", "N"])
@pytest.mark.parametrize("kernels", KERNELS)
def test_an_operator_does_not_write_over_a_tensor_that_is_read_later(batch, kernels):
    proto = model(
        f"""g (float[{batch}, 6] x) => (float[] y, float[] z) {{
            a = Sin(x)
            forked = Add(a, x)
            view = Reshape(forked, shape)
            product = Mul(view, gain)
            y = Cos(product)
            z = Floor(forked)
        }}""",
        shape=[-1, 3, 2],
        gain=(3, 2),
    )
    assert fidelity(proto, build(proto, "tflite-fp32", opt_level=0).data, kernels=kernels) > 100
