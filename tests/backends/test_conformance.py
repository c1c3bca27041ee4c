"""The built-in backends under the kit that a stranger's runs."""

from qcompiler.backend import Precision
from qcompiler.backends.qdq import targets as qdq
from qcompiler.backends.tflite import targets as tflite
from qcompiler.backends.tflite.micro import targets as micro
from qcompiler.testing import Case, Conformance
from tests.models import model, samples

# ONNX files hold float ops as they are, and a table's float rows are the same for all its targets.
INTEGERS = frozenset(Precision) - {Precision.FLOAT}
RESIDUAL = model("block (float[1,4,6,6] x) => (float[1,4,6,6] y) { c = Conv(x, w) y = Add(c, x) }", w=(4, 4, 1, 1))


class TestLiteRT(Conformance):
    target = tflite.INT8


class TestLiteRTUnsigned(Conformance):
    target, precisions = tflite.UINT8, {Precision.INT8}


class TestMicro(Conformance):
    target = micro.MICRO


class TestQdq(Conformance):
    target, precisions = qdq.QDQ, INTEGERS


class TestTensorRT(Conformance):
    target, precisions = qdq.TENSORRT, INTEGERS
    cases = {"Add": [Case(RESIDUAL, samples(RESIDUAL))]}  # noqa: RUF012


class TestQnn(Conformance):
    target, precisions = qdq.QNN, INTEGERS
