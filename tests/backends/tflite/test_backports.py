"""Forms that tflite-runtime 2.14 loads and then gets wrong are never in a file that it can load."""

import pytest
import tflite

from qcompiler.backends.tflite.versions import RECENT_MARKER
from tests.models import KERNELS, build, codes, fidelity, model, samples, tflite_operators


def is_refused_by_old_runtimes(data):
    root = tflite.Model.GetRootAs(data)
    listed = map(root.OperatorCodes, range(root.OperatorCodesLength()))
    return RECENT_MARKER in [(tflite.BUILTIN_OPCODE2NAME[code.BuiltinCode()], code.Version()) for code in listed]


def compiled(proto, target="tflite-int8", least=25, **options):
    data = build(proto, target, opt_level=0, calibration=samples(proto, 64, N=4, T=8), **options).data
    for kernels in KERNELS:
        assert fidelity(proto, data, samples(proto, 4, seed=2, N=3, T=5), kernels) > least
    return data


def dense(rows):
    text = f"g (float[{rows},8] x) => (float[{rows},4] y) {{ h = MatMul(x, a)  r = Relu(h)  y = MatMul(r, b) }}"
    return model(text, a=(8, 16), b=(16, 4))


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-int16x8"])
@pytest.mark.parametrize(("rows", "asked"), [("2,6", None), ("N,2,3", None), ("N,T", "2.14")])
def test_a_dense_layer_writes_a_matrix(target, rows, asked):
    data = compiled(dense(rows), target, runtime_version=asked)
    layers = [operator for operator in tflite_operators(data) if operator["code"] == "FULLY_CONNECTED"]
    assert [len(layer["outputs"][0]["shape"]) for layer in layers] == [2, 2]
    assert not is_refused_by_old_runtimes(data)


@pytest.mark.parametrize(("rows", "asked"), [("N,T", None), ("2,6", "2.21")])
def test_a_dense_layer_that_keeps_its_axes_shuts_old_runtimes_out(rows, asked):
    data = compiled(dense(rows), runtime_version=asked)
    assert "RESHAPE" not in codes(data) and is_refused_by_old_runtimes(data)


@pytest.mark.parametrize("axes", [[1], [2, 3], [0, 1, 2]])
def test_an_int8_sum_is_a_scaled_mean(axes):
    data = compiled(model("g (float[2,6,5,7] x) => (float[A,B,C,D] y) { y = ReduceSum(x, axes) }", axes=axes))
    assert "SUM" not in codes(data) and not is_refused_by_old_runtimes(data)


@pytest.mark.parametrize("rows", ["4", "N"])
@pytest.mark.parametrize("body", ["Gelu(x)", "ReduceSum(x, last)", "Tile(x, twice)"])
def test_a_newer_kernel_is_refused_at_load_or_avoided(body, rows):
    proto = model(f"g (float[{rows},8] z) => (float[A,B] y) {{ x = Tanh(z)  y = {body} }}", last=[1], twice=[1, 2])
    assert is_refused_by_old_runtimes(compiled(proto, "tflite-int16x8"))
    assert not is_refused_by_old_runtimes(compiled(proto, "tflite-int16x8", runtime_version="2.14"))


def test_an_axis_that_may_be_empty_never_stays_first_in_a_transpose():
    proto = model("g (float[N,3,4,5] x) => (float[N,5,3,4] y) { y = Transpose <perm = [0, 3, 1, 2]> (x) }")
    assert codes(compiled(proto, "tflite-fp32", 100, runtime_version="2.14")) == ["TRANSPOSE"] * 2


def test_int8_widens_by_way_of_int32_for_an_old_runtime():
    proto = model("g (float[4,8] x) => (float[4,8] y) { h = MatMul(x, w)  y = MatMul(h, w) }", w=(8, 8))
    assert is_refused_by_old_runtimes(compiled(proto, keep_int16=["y"]))
    data = compiled(proto, keep_int16=["y"], runtime_version="2.14")
    steps = [(o["inputs"][0]["type"], o["outputs"][0]["type"]) for o in tflite_operators(data)]
    assert ("int32", "int16") in steps and ("int8", "int16") not in steps and not is_refused_by_old_runtimes(data)


@pytest.mark.parametrize("padding", ["pads = [1, 0, 1, 0]", 'auto_pad = "SAME_UPPER"'])
@pytest.mark.parametrize("width", ["6", "T"])
def test_a_stride_past_the_kernel_gets_its_pads_apart(padding, width):
    text = f"g (float[1,2,5,{width}] x) => (float[A,B,C,D] y) {{ y = Conv <{padding}, strides = [1, 3]> (x, w) }}"
    assert "PAD" in codes(compiled(model(text, w=(4, 2, 3, 1)), "tflite-fp32", 100))


def test_a_mean_has_at_most_four_axes():
    data = compiled(
        model(
            "g (float[2,3,2,3,2,9] x) => (float[9] y) { y = ReduceMean <keepdims = 0> (x, axes) }", axes=[0, 1, 2, 3, 4]
        )
    )
    assert tflite_operators(data)[codes(data).index("MEAN")]["inputs"][1]["shape"] == [1]


def test_a_lookup_has_at_most_five_axes():
    data = compiled(model("g (float[2,1,2,2,3,2,2] x) => (float[2,1,2,2,3,2,2] y) { y = Sin(x) }"), integer_only=True)
    assert len(tflite_operators(data)[codes(data).index("SUB")]["outputs"][0]["shape"]) <= 5
