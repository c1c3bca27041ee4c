"""The kit passes a sound backend, and fails it with any one bug in its kernels."""

import pytest

from qcompiler.backend import Precision
from qcompiler.runtime.process import RuntimeProcess
from qcompiler.testing import Conformance, Tolerance
from tests.small_npu import TARGET, with_bug

ZERO_CODE = '-np.prod(step["inputs"][0]["grid"])'
WRAPPING = '(codes if step["op"] == "Tanh" else codes.clip(-128, 127)).astype(int)'
# The row that must fail, the kernels' text and what takes its place, and what the failure says.
BUGS = {
    "pads swapped": ("Conv", "top, left, bottom, right =", "left, top, right, bottom =", r"pads=\[2, 0, 1, 3\]"),
    "padding with the code 0": ("Conv", "fill=0", f"fill={ZERO_CODE}", "pads="),
    "zeros win a maximum": ("MaxPool", "fill=-np.inf", "fill=0", "pads="),
    "dilations ignored": ("MaxPool", 'tall, wide = step["dilations"]', "tall = wide = 1", "dilations="),
    "one channel's scale for all": ("Linear", "* scales).T", "* scales.flat[0]).T", "Gemm"),
    "one scale refused": ("Linear", "* scales).T", "* (scales[:] if codes.itemsize == 4 else scales)).T", "one scale"),
    "a clamp with no top": ("Sub", "y.clip(low, high)", "y.clip(low, np.inf)", r"fused clamp to 0\.\.6"),
    "a clamp with no bottom": ("Linear", "y.clip(low, high)", "y.clip(None, high)", "fused clamp"),
    "operands swapped to broadcast": ("Sub", "a - b", "a - b if a.size >= b.size else b - a", r"\[1, 3, 1, 5\]"),
    "a quarter of a code too high": ("Linear", "+ 0.5)", "+ 0.75)", r"off by 0\.2\d* codes on average"),
    "wrapping": ("Tanh", "codes.clip(-128, 127)", WRAPPING, "25[56] at most"),
    "no code -128": ("Convert", "clip(-128,", "clip(-127,", "codes on average"),
    "one entry of a table": ("Tanh", "np.tanh(x)", "np.tanh(x) + 0.02 * (abs(x - 1) < 0.008)", "[23] at most"),
    "a copy that is not exact": ("Reshape", "x.reshape(", "x.clip(None, 2.68).reshape(", "largest=0"),
    "state kept between runs": ("Relu", "x.clip(0)", 'step.setdefault("kept", x).clip(0)', "reaches"),
}


class TestSound(Conformance):
    target = TARGET


@pytest.fixture(scope="module")
def shared_runtime():
    with RuntimeProcess() as process:
        yield process


@pytest.mark.parametrize(("op", "old", "new", "message"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_fails_its_row(op, old, new, message, shared_runtime, tmp_path):
    suite = Conformance()
    suite.target = with_bug(tmp_path, old, new)
    with pytest.raises(pytest.fail.Exception, match=message):
        suite.test_op(op, Precision.INT8, shared_runtime, tmp_path)


@pytest.mark.parametrize("key", ["Tanh", ("Tanh", Precision.INT8)])
def test_a_kernel_may_declare_how_far_off_it_is(key, shared_runtime, tmp_path):
    suite = Conformance()
    suite.target = with_bug(tmp_path, "np.tanh(x)", "np.tanh(x) + 0.001")
    with pytest.raises(pytest.fail.Exception, match="codes on average"):
        suite.test_op("Tanh", Precision.INT8, shared_runtime, tmp_path)
    suite.tolerances = {key: Tolerance(mean=0.5)}
    suite.test_op("Tanh", Precision.INT8, shared_runtime, tmp_path)
