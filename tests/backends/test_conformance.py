"""The built-in backends under the kit that a stranger's runs."""

from dataclasses import replace

from qcompiler.backend import Precision
from qcompiler.backends.qdq import targets as qdq
from qcompiler.backends.tflite import targets as tflite
from qcompiler.backends.tflite.micro import targets as micro
from qcompiler.testing import Case, Conformance, Input, Tolerance, case, weights
from tests.models import model, samples

# ONNX files hold float ops as they are, and a table's float rows are the same for all its targets.
INTEGERS = frozenset(Precision) - {Precision.FLOAT}
RESIDUAL = model("block (float[1,4,6,6] x) => (float[1,4,6,6] y) { c = Conv(x, w) y = Add(c, x) }", w=(4, 4, 1, 1))
NORM = case("InstanceNormalization", Input((1, 3, 4, 5)), weights(3), weights(3))
# TFLite's int16 functions interpolate in short tables, and its integer Resize steps by a scale of 10 bits.
TFLITE = {
    **{(op, Precision.INT16): Tolerance(4, 0.7) for op in ("Rsqrt", "Sigmoid", "Softmax", "Tanh")},
    ("Gelu", Precision.INT16): Tolerance(64, 1),
    ("Resize", Precision.INT16): Tolerance(640, 64),
}
MICRO = TFLITE | {
    ("Resize", Precision.INT8): Tolerance(3, 0.4),
    **dict.fromkeys(("LeakyRelu", "ReduceSum"), Tolerance(1, 0.3)),  # they round twice
}
QDQ = {
    "Softmax": Tolerance(1, 0.3),
    ("Linear", Precision.INT16): Tolerance(400, 40),  # a MatMul becomes MatMulNBits, which takes its input in 8 bits
}


class TestLiteRT(Conformance):
    target, tolerances = tflite.INT8, TFLITE


class TestLiteRTUnsigned(Conformance):
    target, precisions = tflite.UINT8, {Precision.INT8}


class TestMicro(Conformance):
    target, tolerances = micro.MICRO, MICRO


class TestQdq(Conformance):
    target, precisions, tolerances = qdq.QDQ, INTEGERS, QDQ


class TestTensorRT(Conformance):
    target, precisions = qdq.TENSORRT, INTEGERS
    cases = {"Add": [Case(RESIDUAL, samples(RESIDUAL))]}  # noqa: RUF012


class TestQnn(Conformance):
    target, precisions = replace(qdq.QNN, runner=qdq.QNN.runner.fallback), INTEGERS  # the fuzzer runs HTP itself
    skip = {  # noqa: RUF012
        "Clip": "HTP drops it, so the file has Relu, Max and Min",
        "RMSNormalization": "only a selector puts it in 8 bits",
    }
    cases = {"InstanceNormalization": [NORM]}  # noqa: RUF012
