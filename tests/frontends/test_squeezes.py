import pytest

from tests.models import build, fidelity, model, samples

TARGETS = ["tflite-fp32", "tflite-int8", "onnx-qdq"]


def check(proto, target, *sizes):
    data = build(proto, target, calibration=[f for each in sizes for f in samples(proto, 24, **each)]).data
    for each in sizes:
        assert fidelity(proto, data, samples(proto, 4, seed=2, **each)) > (80 if target == "tflite-fp32" else 20)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("opset", [11, 21])
def test_a_dynamic_batch_stays(target, opset):
    text = """g (float[N,8,3,3] x) => (float[N,4] y) {
        p = GlobalAveragePool(x)  s = Squeeze(p)  d = MatMul(s, w)  y = Softmax <axis = 1> (d) }"""
    check(model(text, opset, w=(8, 4)), target, {"N": 2}, {"N": 5})


@pytest.mark.parametrize("target", TARGETS)
def test_a_batch_goes_where_the_output_is_declared_without_it(target):
    text = "g (float[N,1,T,4] x) => (float[T,4] y) { s = Squeeze(x)  y = Softmax <axis = 0> (s) }"
    check(model(text), target, {"N": 1, "T": 3}, {"N": 1, "T": 6})


def test_a_computed_size_of_one_goes_and_the_batch_stays():
    text = "g (float[N,T,4] x) => (float[N,4] y) { last = Slice(x, from, to, axis)  y = Squeeze(last) }"
    check(model(text, **{"from": [-1], "to": [2**40], "axis": [1]}), "tflite-fp32", {"N": 2, "T": 3}, {"N": 3, "T": 7})


def test_nothing_to_drop():
    check(
        model("g (float[N,4] x) => (float[N,4] y) { s = Squeeze(x)  y = Relu(s) }"), "tflite-fp32", {"N": 2}, {"N": 3}
    )


@pytest.mark.parametrize("target", TARGETS)
def test_a_batch_goes_where_a_later_node_cannot_take_it(target):
    """The columns that a mask covers, as an inpainting pipeline finds them."""
    text = """g (float[N,1,H,W] mask, float[W] columns) => (float[K] y) {
        plane = Squeeze(mask)  means = ReduceMean <keepdims = 0> (plane, first)
        covered = Less(means, level)  found = NonZero(covered)  rows = Transpose(found)
        y = GatherND(columns, rows) }"""
    proto = model(text, first=[0], level=1.0)
    check(proto, target, {"N": 1, "H": 5, "W": 9}, {"N": 1, "H": 4, "W": 14})


def test_a_kept_batch_of_one_is_verified():
    proto = model("g (float[N,8,1] x) => (float[N,4] y) { s = Squeeze(x)  y = MatMul(s, w) }", w=(8, 4))
    assert build(proto, "tflite-fp32", calibration=None, no_verify=False).report["outputs"][0]["sqnr_db"] > 80
