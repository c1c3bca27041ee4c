import pytest

from tests.models import KERNELS, build, codes, fidelity, model


def scores(perm):
    return model(f"g (float[N,3,3,4] x) => (float[] y) {{ k = Transpose<perm={perm}>(x) y = MatMul(x, k) }}")


@pytest.mark.parametrize(("target", "least"), [("tflite-fp32", 90), ("tflite-int8", 25)])
@pytest.mark.parametrize(("perm", "transposes"), [([0, 1, 3, 2], 0), ([0, 2, 3, 1], 1)])
def test_keys_are_read_by_rows(perm, transposes, target, least):
    data = build(scores(perm), target, opt_level=1, verify_each=True).data
    assert codes(data).count("TRANSPOSE") == transposes
    for kernels in KERNELS:
        assert fidelity(scores(perm), data, kernels=kernels) > least
