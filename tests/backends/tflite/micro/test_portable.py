"""The forms that CMSIS-NN or an older TFLite Micro refuses or gets wrong are never written."""

import numpy as np
import pytest

from qcompiler.backends.tflite.micro.scratch import Kernels, scratch_bytes
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.ir import Quant
from qcompiler.testing import Input, case, weights
from tests.fuzz import kernels
from tests.models import build, codes, model, run_onnx, tflite_operators, worst_sqnr

FIVE_AXES = Input((2, 3, 2, 4, 3))
CASES = {
    "dense": case("Gemm", Input((3, 16)), weights(8, 16), weights(8), transB=1),
    "dense of a vector": case("MatMul", Input((8,)), weights(8, 5)),
    "dense with one output": case("MatMul", FIVE_AXES, weights(3, 1)),
    "transpose": case("Transpose", FIVE_AXES, perm=[4, 2, 0, 3, 1]),
    "long transpose": case("Transpose", Input((2, 9000)), perm=[1, 0]),
    "product": case("MatMul", FIVE_AXES, Input((2, 1, 2, 3, 5))),
    "maximum": case("Max", FIVE_AXES, Input((4, 1))),
    "clip": case("Clip", FIVE_AXES, -0.5, 1.25),
    "relu6": case("Clip", Input((8, 8), -9, 9), 0.0, 6.0),
    "sum": case("ReduceSum", Input((2, 3, 4, 5), 0, 1), [0, 2, 3], keepdims=0),
    "mean": case("ReduceMean", Input((2, 3, 2, 4, 3), 0, 1), [0, 2, 4]),
    "least": case("ReduceMin", Input((2, 3, 4, 5)), [1, 2, 3]),
    "quotient": case("Div", Input((4, 8)), Input((4, 8), 1, 2)),
    "nearest": case("Resize", Input((1, 2, 5, 5)), None, None, [1, 2, 7, 7], mode="nearest"),
    "lone softmax": case("Softmax", Input((8, 1))),
    "groups": case("Conv", Input((1, 4, 6, 6)), weights(6, 2, 2, 2), group=2),
}


def fault(operator):
    code, (x, *others) = operator["code"], operator["inputs"]
    rank = max(len(tensor["shape"]) for tensor in (x, *operator["outputs"]))
    if code == "FULLY_CONNECTED":
        return len(others[0]["scale"]) > 1 or len(others) < 2 or len(operator["outputs"][0]["shape"]) != 2
    if code == "CONV_2D":
        return x["type"] == "int16" and x["shape"][-1] != others[0]["shape"][-1]
    if code == "SOFTMAX":
        return x["type"] == "int16" and x["shape"][-1] == 1
    if code in ("MEAN", "REDUCE_MAX", "SUM"):
        return others[0]["shape"][0] > 2
    return (
        (code in ("BATCH_MATMUL", "MAXIMUM", "MINIMUM", "TRANSPOSE") and rank > 4)
        or (code in ("MAXIMUM", "MINIMUM", "RELU", "RELU6", "TRANSPOSE") and x["type"] == "int16")
        or (code == "TRANSPOSE" and x["type"] == "int8" and rank == 2 and max(x["shape"]) >= 2**13)
        or (code, x["type"]) == ("SUB", "int32")
        or code in ("REDUCE_MIN", "RESIZE_NEAREST_NEIGHBOR")  # the one case of it has half-pixel centres
    )


@pytest.mark.parametrize("flag", ["keep_int8", "keep_int16"])
@pytest.mark.parametrize("name", CASES)
def test_it_is_spelled_another_way_and_is_right(name, flag):
    pytest.importorskip("tflite_micro")
    proto, feeds = CASES[name].model, CASES[name].samples
    data = build(proto, "tflite-micro", calibration=feeds, opt_level=0, **{flag: ["*"]}).data
    assert [operator["code"] for operator in tflite_operators(data) if fault(operator)] == []
    assert worst_sqnr(run_onnx(proto, feeds[:1]), [kernels.run_tflite(data, feeds[0], "micro")]) > 28


def test_dense_layers_keep_a_scale_for_each_channel_with_no_copy_between_them():
    text = "m (float[1,8] x) => (float[1,4] y) { a = MatMul(x, v) b = Relu(a) y = MatMul(b, w) }"
    proto = model(text, v=(8, 16), w=(16, 4))
    data = build(proto, "tflite-micro", io="int8").data
    assert codes(data) == ["RESHAPE", "CONV_2D", "CONV_2D", "RESHAPE"]
    assert len(tflite_operators(data)[1]["inputs"][1]["scale"]) == 16
    assert codes(build(proto, "tflite-micro", io="int8", weights="per-tensor").data) == ["FULLY_CONNECTED"] * 2


def test_a_file_of_integers_keeps_its_int16_transpose_and_names_the_age_of_micro():
    result = build(CASES["transpose"].model, "tflite-micro", integer_only=True, keep_int16=["*"])
    assert "CAST" not in codes(result.data) and any("March 2025" in note for note in result.report["notes"])


# What CMSIS-NN's own arm_*_get_buffer_size_dsp and _mve return.
@pytest.mark.parametrize(
    ("code", "dtype", "taps", "dsp", "helium"),
    [
        ("CONV_2D", np.int8, (8, 3, 3, 30), 1088, 1088),
        ("CONV_2D", np.int8, (8, 1, 1, 30), 0, 0),
        ("CONV_2D", np.int16, (8, 2, 1, 30), 240, 512),
        ("DEPTHWISE_CONV_2D", np.int8, (1, 5, 5, 30), 1500, 12400),
        ("DEPTHWISE_CONV_2D", np.int16, (1, 3, 3, 30), 540, 2168),
    ],
)
def test_the_arena_counts_the_scratch_of_cmsis_nn(code, dtype, taps, dsp, helium):
    x = Slot("x", np.dtype(dtype), (1, 9, 9, 30), quant=Quant.of(1, 0, dtype))
    options = {"DilationHFactor": 1, "DilationWFactor": 1}
    operator = Operator(code, [x, Slot("w", np.dtype(np.int8), taps)], [x], "", options, "")
    assert [sum(scratch_bytes(operator, each)) for each in (Kernels.DSP, Kernels.HELIUM)] == [dsp, helium]
