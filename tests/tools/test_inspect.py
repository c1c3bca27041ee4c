from pathlib import Path

import numpy as np
import onnx
import pytest
import tflite

from tests.command import classifier, detector, qcompile
from tests.models import build, model

pytestmark = pytest.mark.usefixtures("workspace")


def rescaled(proto, op, side, position, factor):
    """A TFLite file as a careless converter might write it: one tensor of this operator has another scale."""
    data = bytearray(build(proto, opt_level=1).data)
    root = tflite.Model.GetRootAs(data)
    graph = root.Subgraphs(0)
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        if root.OperatorCodes(operator.OpcodeIndex()).BuiltinCode() == getattr(tflite.BuiltinOperator, op):
            scales = graph.Tensors(getattr(operator, side)(position)).Quantization().ScaleAsNumpy()
            before = float(scales[0])
            scales *= factor
            Path("m.tflite").write_bytes(data)
            return before, float(scales[0])
    raise AssertionError(f"no {op}")


def findings(text, level):
    return [line for line in text.splitlines() if line.startswith(f"  {level} ")]


def residual():
    return model("g (float[1, 8] x) => (float[1, 8] y) { s = Sigmoid(x)  y = Add(x, s) }")


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8", "tflite-int16x8", "tflite-dynamic", "onnx-qdq"])
@pytest.mark.parametrize("make", [classifier, detector])
def test_our_own_files_break_no_rule(make, target):
    build(make(), target, opt_level=1).save("m.bin")
    status, out, _ = qcompile("inspect m.bin --strict")
    assert (status, findings(out, "rules")) == (0, ["  rules    none is broken"])


@pytest.mark.parametrize(("target", "conv"), [("tflite-int8", "CONV_2D: 1 int8"), ("onnx-qdq", "Conv: 1 uint8")])
def test_the_interface_the_ops_and_every_scale_are_shown(target, conv):
    result = build(classifier(), target, input_type="uint8")
    result.save("m.bin")
    out = qcompile("inspect m.bin -v").out
    port = result.report["interface"]["inputs"][0]
    assert f"input    x: uint8 [1, 3, 8, 6], scale {port['scale']:.9g}, zero point {port['zero_point']}" in out
    assert "output   y: float32 [1, 5]" in out
    assert conv in out
    weights = next(node for node in result.report["nodes"] if node["op"] == "Conv")["inputs"][1]
    assert " ".join(f"{scale:.9g}" for scale in weights["scale"]) in out


def test_a_concat_of_differing_scales_is_named_with_them():
    group, sigmoid = rescaled(detector(), "CONCATENATION", "Inputs", 1, 2**-10)
    status, out, _ = qcompile("inspect -q --strict m.tflite")
    (error,) = findings(out, "error")
    assert status == 1
    assert all(text in error for text in ("(CONCATENATION)", f"scale {group:.9g}", f"scale {sigmoid:.9g}"))


@pytest.mark.parametrize(
    ("make", "tensor", "factor", "level", "text"),
    [
        (residual, ("LOGISTIC", "Outputs", 0), 2, "error", "(LOGISTIC): its kernel fixes the output at scale 0.0039"),
        (residual, ("ADD", "Outputs", 0), 1e-7, "error", "every runtime aborts"),
        (residual, ("ADD", "Outputs", 0), 1e-3, "warning", "can wrap around"),
        (residual, ("ADD", "Outputs", 0), 1e4, "warning", "slower kernel"),
        (residual, ("ADD", "Outputs", 0), 0, "error", "is not a positive number"),
        (classifier, ("CONV_2D", "Inputs", 2), 10, "error", "(CONV_2D): its bias has the scale"),
        (classifier, ("FULLY_CONNECTED", "Outputs", 0), 1e-7, "error", "XNNPACK refuses the whole model"),
    ],
)
def test_broken_tflite_rules_are_found(make, tensor, factor, level, text):
    rescaled(make(), *tensor, factor)
    status, out, _ = qcompile("inspect -q m.tflite")
    assert status == 0
    assert any(text in line for line in findings(out, level)), out


def test_broken_qdq_rules_are_found():
    text = """g (float[1, 2] x) => (float[1, 2] y) {
        xq = QuantizeLinear(x, tenth, zero)  misread = DequantizeLinear(xq, half, zero)
        turned = Transpose <perm = [0, 1]> (misread)
        tq = QuantizeLinear(turned, tenth, zero)  t = DequantizeLinear(tq, tenth, zero)
        weights = DequantizeLinear(w, half)  bias = DequantizeLinear(b, half)
        y = Gemm(t, weights, bias)
    }"""
    constants = {"w": np.full((2, 2), 127, np.int8), "b": np.ones(2, np.int32), "zero": np.uint8(3)}
    onnx.save(model(text, tenth=0.1, half=0.5, **constants), "m.onnx")
    out = qcompile("inspect -q m.onnx").out
    misread, bias = findings(out, "error")
    turned, saturating = findings(out, "warning")
    assert "'misread' (DequantizeLinear): it reads with scale 0.5" in misread
    assert "'y' (Gemm): its bias has the scale 0.5" in bias
    assert "'turned' (Transpose): it runs in float" in turned
    assert "without VNNI" in saturating


def test_the_scales_of_integer_operators_are_shown():
    text = "g (uint8[1, 2] x) => (uint8[1, 2] y) { y = QLinearMatMul(x, half, z, w, quarter, z, two, z) }"
    onnx.save(model(text, w=np.ones((2, 2), np.uint8), z=np.uint8(3), half=0.5, quarter=0.25, two=2.0), "m.onnx")
    out = qcompile("inspect m.onnx").out
    for shown in ("x: uint8 [1, 2], scale 0.5,", "w: uint8 [2, 2], scale 0.25,", "y: uint8 [1, 2], scale 2,"):
        assert shown in out


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
def test_a_truncated_file_is_refused(target):
    data = build(classifier(), target, opt_level=1).data
    for length in (0, 6, 40, len(data) // 2, len(data) - 100):
        Path("m.bin").write_bytes(data[:length])
        status, _, err = qcompile("inspect m.bin")
        assert (status, "m.bin" in err) == (2, True), err
