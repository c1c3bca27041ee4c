import onnx
import pytest

import qcompiler
from qcompiler.frontends.onnx_file import from_proto
from qcompiler.ir.serialization import PROTOBUF_LIMIT, onnx_files
from tests.models import fidelity, model, run_onnx, samples, worst_sqnr

LAYERS = model("g (float[1,33] x) => (float[1,33] y) { h = MatMul(x, u) y = MatMul(h, w) }", u=(33, 33), w=(33, 33))


@pytest.mark.parametrize(("limit", "names"), [(PROTOBUF_LIMIT, ["m.onnx"]), (0, ["m.onnx.data", "m.onnx"])])
def test_weights_go_outside_past_the_limit(limit, names, tmp_path):
    files = onnx_files(from_proto(LAYERS), "m.onnx", limit)
    assert list(files) == names
    for name, chunks in files.items():
        (tmp_path / name).write_bytes(b"".join(map(bytes, chunks)))
    onnx.checker.check_model(tmp_path / "m.onnx")
    feeds = samples(LAYERS, 2)
    assert worst_sqnr(run_onnx(LAYERS, feeds), run_onnx(str(tmp_path / "m.onnx"), feeds)) > 100
    assert fidelity(LAYERS, qcompiler.compile(tmp_path / "m.onnx", target="tflite-fp32", no_verify=True).data) > 100
