import numpy as np
import onnx
import pytest
import tflite
from ai_edge_litert.interpreter import Interpreter

import qcompiler
from qcompiler.backend import as_bytes
from qcompiler.backends.tflite.program import Operator, Slot, Subgraph
from qcompiler.backends.tflite.writer import serialize
from tests.models import build, codes, fidelity, model, run, tflite_operators

NET = model(
    """net (float[1,3,7,7] image, float[1,5] extra) => (float[1,5] sum, float[1,147] flat) {
        features = Conv(image, w, b)
        flat = Flatten(features)
        logits = Gemm<transB=1>(flat, dense)
        sum = Add(logits, extra)
    }""",
    w=(3, 3, 1, 1),
    b=(3,),
    dense=(5, 147),
)
onnx.helper.set_model_props(NET, {"licence": "für alle"})
DENSE = model("dense (float[2,64] x) => (float[2,32] y) { y = MatMul(x, w) }", w=(64, 32))
TILE = model("tile (float[2,8] x) => (float[4,8] y) { s = Add(x, x) t = Tile(s, n) y = Add(t, t) }", n=[2, 1])


@pytest.fixture(scope="module")
def data():
    return build(NET, opt_level=1).data


def metadata(data):
    root = tflite.Model.GetRootAs(data)
    entries = map(root.Metadata, range(root.MetadataLength()))
    return {entry.Name().decode(): root.Buffers(entry.Buffer()).DataAsNumpy().tobytes() for entry in entries}


def test_buffers_lie_on_16_bytes_and_the_first_is_empty(data):
    root, start = tflite.Model.GetRootAs(data), np.frombuffer(data, np.uint8).ctypes.data
    first, *rest = map(root.Buffers, range(root.BuffersLength()))
    assert (data[4:8], root.Version(), first.DataLength()) == (b"TFL3", 3, 0)
    assert {(buffer.DataAsNumpy().ctypes.data - start) % 16 for buffer in rest} == {0}


def test_the_signature_and_the_tensors_keep_the_sources_names(data):
    interpreter = Interpreter(model_content=data)
    signature = interpreter.get_signature_list()["serving_default"]
    assert (set(signature["inputs"]), set(signature["outputs"])) == ({"image", "extra"}, {"sum", "flat"})
    ports = [*interpreter.get_input_details(), *interpreter.get_output_details()]
    assert [port["name"] for port in ports] == ["image", "extra", "sum", "flat"]


def test_operators_have_their_types_versions(data):
    versions = {operator["code"]: operator["version"] for operator in tflite_operators(data)}
    assert versions.items() >= {"CONV_2D": 3, "FULLY_CONNECTED": 4, "ADD": 2, "DEQUANTIZE": 2}.items()


def test_a_form_with_a_version_of_its_own_asks_for_that():
    rows = model("g (float[2,3,8] x) => (float[2,3,4] y) { y = MatMul(x, w) }", w=(8, 4))
    gelu = model("g (float[2,8] x) => (float[2,8] y) { y = Gelu(x) }")
    files = [build(proto, "tflite-uint8", opt_level=0, io="uint8").data for proto in (rows, gelu)]
    versions = {op["code"]: op["version"] for data in files for op in tflite_operators(data)}
    assert versions.items() >= {"FULLY_CONNECTED": 5, "GELU": 2}.items()


def test_metadata_has_the_sources_entries_and_the_oldest_runtime(data):
    assert metadata(data) == {"licence": "für alle".encode(), "min_runtime_version": b"2.14.0".ljust(16, b"\0")}


def test_weights_past_the_limit_are_addressed_by_offset():
    kind, addend = np.dtype(np.float32), np.arange(5, dtype=np.float32)
    x, c, y = Slot("x", kind, (5,)), Slot("c", kind, (5,), data=addend), Slot("y", kind, (5,))
    program = Subgraph("main", [x], [y], [Operator("ADD", [x, c], [y], "AddOptions", {}, "add")])
    data = b"".join(map(as_bytes, serialize([program], {"licence": b"free"}, limit=0)))
    offset = tflite.Model.GetRootAs(data).Buffers(1).Offset()
    assert offset > 1 and offset % 16 == 0
    assert metadata(data) == {"licence": b"free"}  # in the flatbuffer, where LiteRT looks
    assert np.array_equal(run(data, [{"x": addend}])[0]["y"], 2 * addend)


@pytest.mark.parametrize(("asked", "needed", "version", "scales"), [(None, b"2.17", 12, 32), ("2.14", b"2.14", 9, 1)])
def test_an_old_runtime_gets_per_tensor_dynamic_weights(asked, needed, version, scales):
    data = build(DENSE, "tflite-dynamic", runtime_version=asked, opt_level=1).data
    (dense,) = tflite_operators(data)
    assert (dense["version"], len(dense["inputs"][1]["scale"])) == (version, scales)
    assert metadata(data)["min_runtime_version"].startswith(needed) and fidelity(DENSE, data) > 30


def test_an_op_whose_integer_kernel_is_too_new_stays_float():
    data = build(TILE, "tflite-int16x8", runtime_version="2.14", opt_level=0).data
    assert tflite_operators(data)[codes(data).index("TILE")]["outputs"][0]["type"] == "float32"
    assert metadata(data)["min_runtime_version"].startswith(b"2.14")
    assert metadata(build(TILE, "tflite-int16x8", opt_level=0).data)["min_runtime_version"].startswith(b"2.21")


def test_a_runtime_older_than_any_tried_is_refused():
    with pytest.raises(qcompiler.CompileError, match=r"2\.14 is the oldest"):
        build(DENSE, runtime_version="2.5")
