"""A model that cannot be read, or is past a limit, is refused by its cause and the earlier output stays."""

import numpy as np
import onnx
import pytest
from onnx import helper

import qcompiler
from qcompiler.cli.main import main
from qcompiler.support.limits import MAX_NODES
from tests.models import build, fidelity, model

LINEAR = "g (float[1,32] x) => (float[1,32] y) { y = MatMul(x, w) }"
LOOP = """g (float[2] x) => (float[2] y) {
    y = Loop(trips, go, x) <body = b (int64 i, bool c, float[2] v) => (bool more, float[2] next) {
        next = Sin(v)  peak = ReduceMax<keepdims=0>(next)  more = Less(peak, two)
    }>
}"""


def good():
    return model(LINEAR, w=(32, 32))


def looping(trips):
    return model(LOOP, trips=np.int64(trips), go=True, two=2.0)


def nested(depth):
    proto = model("g (float[1] x, bool c) => (float[1] y) {}")
    graph = proto.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[graph.output[0].name])
        for branch in ("else_branch", "then_branch"):
            graph = node.attribute.add(name=branch, type=onnx.AttributeProto.GRAPH).g
            graph.output.add(name="x" if branch == "else_branch" else f"y{level}")
    graph.node.add(op_type="Relu", input=["x"], output=[graph.output[0].name])
    return proto


def long_chain():
    proto = model("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    proto.graph.MergeFromString(onnx.GraphProto(node=[proto.graph.node[0]]).SerializeToString() * MAX_NODES)
    return proto


def calling(callees):
    """Function i calls callees[i] twice."""
    proto = model("g (float[1] x) => (float[1] y) { y = local.f0(x) }")
    for index, callee in enumerate(callees):
        nodes = [helper.make_node(callee, [a], [b], domain="local") for a, b in ("ab", "bc")]
        proto.functions.append(helper.make_function("local", f"f{index}", ["a"], ["c"], nodes, proto.opset_import))
    return proto


def sparse():
    proto = model("g (float[1] x) => (float[N] y) { y = Add(x, w) }")
    values, indices = helper.make_tensor("w", 1, [1], [1]), helper.make_tensor("i", 7, [1], [0])
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [1 << 40]))
    return proto


def huge(expression, **constants):
    nodes = f"c = {expression} s = Add(c, x) m = ReduceMax<keepdims=0>(s) y = Add(m, x)"
    return model(f"g (float[1] x) => (float[1] y) {{ {nodes} }}", **constants)


CASES = {
    "empty": (lambda: b"", 2, "is empty"),
    "truncated": (lambda: good().SerializeToString()[:2000], 2, "truncated"),
    "cut before the opset": (lambda: good().SerializeToString()[:-6], 2, "truncated"),
    "lfs": (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", 2, "git lfs pull"),
    "web page": (lambda: b"<!DOCTYPE html><html></html>", 2, "a web page"),
    "tflite": (lambda: build(good(), "tflite-fp32").data, 2, "a TFLite file"),
    "cycle": (lambda: model("g (float[1] x) => (float[1] y) { a = Add(x, y) y = Relu(a) }"), 2, "has a cycle"),
    "dangling": (lambda: model("g (float[1] x) => (float[1] y) { y = Add(x, z) }"), 2, "nothing produces"),
    "nodes": (long_chain, 1, "the limit is 200,000"),
    "nesting": (lambda: nested(20), 1, "nested deeper than the limit"),
    "nesting past protobuf's": (lambda: nested(60), 1, "nested deeper than the limit"),
    "recursion": (lambda: calling(["f1", "f0"]), 2, "calls itself"),
    "doubling functions": (lambda: calling([f"f{i + 1}" for i in range(40)]), 1, "the limit is 200,000"),
    "sparse": (sparse, 1, "the limit is 16 GiB"),
    "fill": (lambda: huge("ConstantOfShape(n)", n=[1 << 20, 1 << 20]), 1, "the limit is 16 GiB"),
    "tile": (lambda: huge("Tile(one, n)", one=[1.0], n=[1 << 40]), 1, "the limit is 16 GiB"),
    "range": (lambda: huge("Range(one, n, one)", one=1.0, n=1e12), 1, "the limit is 16 GiB"),
    "endless loop": (lambda: looping(2**63 - 1), 1, "the limit of 100,000"),
}


def refusal(path, capsys, target="onnx-qdq"):
    output = path.with_name("earlier")
    output.write_bytes(b"earlier")
    status = main([str(path), "-o", str(output), "--target", target])
    assert output.read_bytes() == b"earlier"
    return status, capsys.readouterr().err


@pytest.mark.parametrize(("make", "status", "cause"), CASES.values(), ids=CASES)
def test_a_bad_model_is_refused(tmp_path, capsys, make, status, cause):
    made = make()
    (tmp_path / "m.onnx").write_bytes(made if isinstance(made, bytes) else made.SerializeToString())
    actual, message = refusal(tmp_path / "m.onnx", capsys)
    assert cause in message and "bug" not in message
    assert actual == status


def test_an_endless_loop_does_not_hang_verification():
    with pytest.raises(qcompiler.CompileError, match="Loop 'y' runs past the limit"):
        qcompiler.compile(looping(2**63 - 1), target="onnx")


def test_a_loop_within_the_limit_compiles():
    assert fidelity(looping(50), qcompiler.compile(looping(50), target="onnx").data) > 80


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    onnx.save(good(), tmp_path / "model/m.onnx", save_as_external_data=True, location="w.bin")
    return tmp_path / "model/m.onnx"


def move_out(path, location=None):
    outside = path.with_name("w.bin").rename(path.parent.with_name("w.bin"))
    if location:
        proto = onnx.load(path, load_external_data=False)
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
    return outside


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (move_out, "is missing"),
        (lambda path: path.with_name("w.bin").write_bytes(bytes(100)), "is truncated"),
        (lambda path: path.with_name("w.bin").write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda path: move_out(path, "../w.bin"), "points outside"),
        (lambda path: move_out(path, str(path.parent.with_name("w.bin"))), "points outside"),
        (lambda path: path.with_name("w.bin").symlink_to(move_out(path)), "link that leads outside"),
        (lambda path: path.with_name("up").symlink_to(move_out(path, "up/w.bin").parent), "link that leads outside"),
    ],
)
def test_bad_external_data_is_refused(external, capsys, damage, cause):
    damage(external)
    status, message = refusal(external, capsys)
    assert status == 2 and cause in message


def test_a_hugging_face_cache_is_read(external, tmp_path):
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    for index, name in enumerate(("m.onnx", "w.bin")):
        external.with_name(name).rename(external.with_name(f"blob{index}"))
        (snapshot / name).symlink_to(f"../../model/blob{index}")
    assert fidelity(good(), qcompiler.compile(snapshot / "m.onnx", target="onnx", no_verify=True).data) > 80
