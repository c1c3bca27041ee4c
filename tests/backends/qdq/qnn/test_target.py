"""What a file for HTP holds, and what is said of it, with Qualcomm's simulator and without."""

import runpy
from dataclasses import replace

import numpy as np
import onnx
import pytest

import qcompiler
from qcompiler.backends.qdq.qnn import faults
from qcompiler.backends.qdq.qnn.target import HTP, QNN
from tests.models import build, model, run_onnx, samples, worst_sqnr

WITHOUT_THE_EXTRA = replace(QNN, runner=replace(HTP, requires="a_module_that_is_not_installed"))
WIDE = {"keep_int16": ["re:."]}


def between_convs(middle, **constants):
    text = f"g (float[1,4,6,6] x) => (float[] y) {{ a = Conv(x, w)  {middle}  y = Conv(m, w) }}"
    return model(text, w=(4, 4, 1, 1), **constants)


def on_tokens(middle, **constants):
    text = f"g (float[1,6,8] x) => (float[] y) {{ p = MatMul(x, w)  a = Add(p, b)  {middle}  y = MatMul(m, w) }}"
    return model(text, w=(8, 8), b=(8,), **constants)


RELU6 = between_convs("m = Clip(a, low, high)", low=0.0, high=6.0)
SPLIT = between_convs("product = ReduceProd(a, axes)  m = Add(a, product)", axes=[1])
AFFINE = {"gain": np.linspace(0.8, 1.2, 4), "shift": (4,)}
RIGHT_ON_HTP = {
    "relu6 in 16 bits": (RELU6, WIDE),
    "symmetric relu6": (RELU6, {"activations": "symmetric"}),
    "hard sigmoid": (between_convs("t = Mul(a, k)  m = HardSigmoid(t)", k=3.0), WIDE),
    "instance norm": (between_convs("m = InstanceNormalization(a, gain, shift)", **AFFINE), {"integer_only": True}),
    "batch norm": (
        between_convs("t = Abs(a)  n = BatchNormalization(t, gain, shift, shift, gain)  m = Abs(n)", **AFFINE),
        {"integer_only": True},
    ),
    "layer norm": (on_tokens("m = LayerNormalization(a, gain)", gain=np.linspace(0.8, 1.2, 8)), WIDE),
    "rms norm": (on_tokens("m = RMSNormalization(a, gain)", opset=23, gain=np.linspace(0.8, 1.2, 8)), {}),
    "log softmax": (on_tokens("m = LogSoftmax(a)"), {"integer_only": True}),
    "float layer": (  # its weights on a channel of zeros would ruin an 8-bit grid
        between_convs(
            "t = Mul(a, alive)  m = Conv(t, loud)",
            alive=np.array([0.0, 1, 1, 1]).reshape(4, 1, 1),
            loud=(np.eye(4) + [300, 0, 0, 0]).reshape(4, 4, 1, 1),  # noqa: RUF005
        ),
        {"keep_float": ["m"], "opt_level": 0},
    ),
    "mask": (
        on_tokens(
            "k = Greater(x, far)  f = Cast<to=1>(k)  t = Mul(f, lowest)  s = Add(a, t)  m = Softmax(s)",
            far=9.0,
            lowest=np.finfo(np.float32).min,
        ),
        {},
    ),
}


@pytest.fixture(scope="module")
def load_on_htp():
    pytest.importorskip("onnxruntime_qnn")
    return runpy.run_path(HTP.script)["load"]


@pytest.mark.parametrize("name", RIGHT_ON_HTP)
def test_htp_takes_the_whole_file_and_gets_it_right(name, load_on_htp, tmp_path):
    source, options = RIGHT_ON_HTP[name]
    build(source, "onnx-qdq-qnn", **options).save(tmp_path / "m.onnx")
    run, feeds = load_on_htp(str(tmp_path / "m.onnx")), samples(source, 4, seed=2)
    assert run.facts == {"partitions": 1, "on_cpu": []}
    assert worst_sqnr(run_onnx(source, feeds), [run(each) for each in feeds]) > 22


def test_the_simulator_verifies_and_says_what_it_left_to_the_cpu():
    pytest.importorskip("onnxruntime_qnn")
    report = build(SPLIT, "onnx-qdq-qnn", opt_level=1, no_verify=False).report
    assert report["verified"] and "HTP simulator" in report["basis"]
    assert (report["device"]["ran"], report["device"]["partitions"]) == (True, 2)
    assert report["device"]["fallbacks"] == [{"name": "product", "op": "ReduceProd", "reason": "HTP has no ReduceProd"}]


def test_a_file_that_htp_gets_wrong_is_not_written(monkeypatch, tmp_path):
    """Without the rewrites, one column of the pool is wrong: too little to ruin the output."""
    pytest.importorskip("onnxruntime_qnn")
    text = "g (float[1,4,8,61] x) => (float[] y) { y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[0,1,0,0]>(x) }"
    monkeypatch.setattr(faults, "_ROUNDS", ())
    with pytest.raises(qcompiler.CompileError, match=r"(?s)the device gets it wrong.*'y' \(MaxPool\)"):
        build(model(text), "onnx-qdq-qnn", keep_float=["y"], no_verify=False, output=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_rules_say_the_same():
    result = build(SPLIT, WITHOUT_THE_EXTRA, opt_level=1, no_verify=False)
    device = result.report["device"]
    assert (result.report["verified"], device["ran"], device["partitions"]) == (False, False, 2)
    assert [fallback["name"] for fallback in device["fallbacks"]] == ["product"]
    assert any("qcompiler[qnn]" in warning and "simulation" in warning for warning in result.warnings)


def test_the_simulation_promises_no_more_than_float16():
    result = build(RELU6, WITHOUT_THE_EXTRA, opt_level=1, keep_float=["re:."], no_verify=False)
    assert 55 < result.report["outputs"][0]["sqnr_db"] < 80


def test_a_file_holds_no_clip_and_no_16_bit_right_operand():
    source = model(
        "g (float[6,8] x, float[8,6] z) => (float[] y) { p = MatMul(x, z)  y = Clip(p, low, high) }", low=0.0, high=2.0
    )
    data = build(source, "onnx-qdq-qnn", **WIDE).data
    graph = onnx.load_from_string(data).graph
    types = {each.name: each.data_type for each in graph.initializer}
    stored = {node.output[0]: types[node.input[2]] for node in graph.node if node.op_type == "DequantizeLinear"}
    (product,) = (node for node in graph.node if node.op_type == "MatMul")
    assert [stored[name] for name in product.input] == [onnx.TensorProto.UINT16, onnx.TensorProto.UINT8]
    assert "Clip" not in {node.op_type for node in graph.node}
    feeds = samples(source, 4, seed=2)
    assert worst_sqnr(run_onnx(source, feeds), run_onnx(data, feeds, fuse=False)) > 30


def test_values_that_float16_cannot_hold_stay_on_the_cpu():
    source = model("g (float[4,8] x) => (float[] y) { big = Mul(x, k)  y = Sqrt(big) }", k=1e6)
    feeds = [{"x": np.abs(each["x"])} for each in samples(source, 8)]
    result = build(source, "onnx-qdq-qnn", calibration=feeds, keep_float=["re:."])
    fallbacks = result.report["device"]["fallbacks"]
    assert [each["name"] for each in fallbacks] == ["big", "y"] and "float16" in fallbacks[0]["reason"]
    assert worst_sqnr(run_onnx(source, feeds), run_onnx(result.data, feeds)) > 100


def test_a_scalar_that_float16_cannot_hold_is_refused_by_name():
    source = model("g (float x) => (float y) { y = Mul(x, k) }", k=1e6)
    with pytest.raises(qcompiler.CompileError, match=r"'y' \(Mul\).*float16"):
        build(source, "onnx-qdq-qnn", keep_float=["y"])


def test_a_dynamic_batch_is_reported_and_fails_strict():
    source = model("g (float[N,8] x) => (float[N,8] y) { y = MatMul(x, w) }", w=(8, 8))
    assert "--shape" in build(source, "onnx-qdq-qnn").report["device"]["fallbacks"][0]["reason"]
    with pytest.raises(qcompiler.CompileError, match="--strict"):
        build(source, "onnx-qdq-qnn", strict=True, no_verify=False)
