"""Symbolic sizes, from the source to the runtimes."""

import pytest

from tests.models import build, codes, fidelity, model, samples

# One step of a decoder, as exporters write it: sizes reach each Reshape through Shape.
DECODER = """g (float[N,L,8] x, float[N,2,P,4] past) => (float[N,L,8] y, float[N,2,T,4] present) {
    q = MatMul(x, wq)
    qs = Shape<end=2>(q) qd = Concat<axis=0>(qs, heads) qr = Reshape(q, qd) qt = Transpose<perm=[0,2,1,3]>(qr)
    k = MatMul(x, wk)
    ks = Shape<end=2>(k) kd = Concat<axis=0>(ks, heads) kr = Reshape(k, kd) kt = Transpose<perm=[0,2,1,3]>(kr)
    present = Concat<axis=2>(past, kt)
    keys = Transpose<perm=[0,1,3,2]>(present) s = MatMul(qt, keys) p = Softmax(s) a = MatMul(p, present)
    at = Transpose<perm=[0,2,1,3]>(a) xs = Shape(x) y = Reshape(at, xs)
}"""


def steps(proto, seed):
    sizes = [{"N": 1, "L": 4, "P": 0}, {"N": 2, "L": 1, "P": 4}, {"N": 1, "L": 2, "P": 0}, {"N": 3, "L": 2, "P": 7}]
    return [sample for each in sizes for sample in samples(proto, 4, seed, **each)]


@pytest.mark.parametrize(("target", "least"), [("tflite-fp32", 90), ("tflite-int8", 22), ("onnx-qdq", 22)])
def test_a_cache_that_starts_empty_and_samples_of_many_shapes(target, least):
    proto = model(DECODER, wq=(8, 8), wk=(8, 8), heads=[2, 4])
    assert fidelity(proto, build(proto, target, calibration=steps(proto, 1)).data, steps(proto, 2)) > least


def test_equal_sizes_are_computed_once():
    proto = model(DECODER, wq=(8, 8), wk=(8, 8), heads=[2, 4])
    assert codes(build(proto, "tflite-fp32").data).count("SHAPE") == 2


def test_a_size_that_folding_proves_constant_is_static():
    text = "g (float[2,6] x) => (float[A,B] y) { s = Shape(x) t = Gather(s, order) y = Reshape(x, t) }"
    proto = model(text, order=[1, 0])
    assert codes(build(proto, "tflite-fp32").data) == ["RESHAPE"]
