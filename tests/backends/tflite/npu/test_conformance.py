import numpy as np

from qcompiler.backend import Precision
from qcompiler.backends.tflite.npu.targets import NPU
from qcompiler.testing import Conformance, Input, Tolerance, case
from tests.backends.test_conformance import INTEGERS, TFLITE


class TestNpu(Conformance):
    target, precisions = NPU, INTEGERS
    cases = {"Gather": [case("Gather", Input((9, 8)), Input((5,), 0, 9, np.int32))]}  # noqa: RUF012
    skip = dict.fromkeys(("Exp", "Sqrt"), "it is written as other operators")
    tolerances = TFLITE | {
        ("Rsqrt", Precision.INT16): Tolerance(96, 1.5),  # there is no full table to look it up in
        ("Min", Precision.INT16): Tolerance(1, 0.1),  # the lowest code has no negative
    }
