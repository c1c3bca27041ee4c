from tests.models import model
from tests.passes.harness import check


def test_a_transpose_and_its_inverse_cancel_across_an_activation():
    source = model(
        """g (float[2,3,4] x) => (float[2,3,4] y) {
            a = Transpose<perm=[1,2,0]>(x)  r = Relu(a)  b = Transpose<perm=[2,0,1]>(r)  y = Tanh(b)
        }"""
    )
    check("cancel-transposes", source, "t0 = Relu(x)\ny = Tanh(t0)")
