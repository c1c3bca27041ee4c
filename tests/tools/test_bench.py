import re

import onnx
import pytest

from tests.command import classifier, qcompile
from tests.models import build, model, older_than

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def interrupted():
    """Two matrix products, around an op that neither XNNPACK nor an integer kernel takes."""
    text = "g (float[n, 16] x) => (float[n, 16] y) { a = MatMul(x, w)  sums = CumSum(a, one)  y = MatMul(sums, w) }"
    return model(text, w=(16, 16), one=1)


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-fp16"])
def test_a_delegated_model_has_one_partition(target):
    build(classifier(), target, keep_int8=["*"] if target == "tflite-int8" else []).save("m.tflite")
    out = qcompile("bench m.tflite --runs 3").out
    assert re.search(r"latency +\d+\.\d+ ms, the median of 3 runs", out)
    assert "1 partition, 0 ops outside" in out


def test_ops_outside_the_delegate_are_named(interrupted):
    build(interrupted, "tflite-fp32", shape={"x": [2, 16]}).save("m.tflite")
    out = qcompile("bench m.tflite --runs 1").out
    assert "2 partitions, 1 op outside" in out
    assert "outside  1 CUMSUM: 'sums'" in out


def test_onnx_shows_what_stays_float_and_a_profile(interrupted):
    build(interrupted, "onnx-qdq", opt_level=1).save("m.onnx")
    out = qcompile("bench m.onnx --runs 1 --dim n=7 --threads 2").out
    assert "x: float32 [7, 16]" in out
    assert re.findall(r"^  float +(\d+ \w+)", out, re.MULTILINE) == ["1 CumSum"]
    assert re.search(r"profile .* ms .*%  2 (QGemm|QLinearMatMul)", out)


@pytest.mark.skipif(older_than("onnxruntime", "1.32"), reason="its profile is then not valid JSON")
def test_names_that_json_must_escape_survive_the_profile():
    proto = model("g (float[4] x) => (float[4] y) { y = Sin(x) }")
    proto.graph.node[0].name = 'a "name" \\q'
    onnx.save(proto, "m.onnx")
    assert "1 Sin: 'a \"name\" \\q'" in qcompile("bench m.onnx --runs 1").out


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--shape z=1,16", 2, "no input 'z'"),
        ("--dim m=1", 2, "no input has a symbolic dimension 'm'"),
        ("--runs 0", 2, "at least 1"),
        ("--shape x=1,3", 1, "ONNX Runtime cannot run m.onnx"),
    ],
)
def test_mistakes_are_named(interrupted, flags, status, message):
    onnx.save(interrupted, "m.onnx")
    outcome = qcompile(f"bench m.onnx {flags}")
    assert (outcome.status, message in outcome.err) == (status, True)
