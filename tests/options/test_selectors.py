import pytest

import qcompiler
from qcompiler.ir.importer import import_graph
from qcompiler.options.selectors import SourceIndex
from tests.models import build, model

# Each node by its output: its name, and the PyTorch modules that it is in.
NODES = {
    "a": ("/stem/Conv", ["net", "net.stem"]),
    "b": ("/left[0]/Relu", ["net", "net.left"]),
    "c": ("op:Tanh", ["net", "net.right"]),
    "d": ("join..all", ["net"]),
    "y": ("/head/Conv", ["net", "net.head"]),
}


def diamond():
    text = """g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) {
        a = Conv(x, w)  b = Relu(a)  c = Sigmoid(a)  d = Add(b, c)  y = Conv(d, v)
    }"""
    proto = model(text, w=(2, 2, 1, 1), v=(2, 2, 1, 1))
    for node in proto.graph.node:
        node.name, modules = NODES[node.output[0]]
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", *modules, "op"]))
    return proto


def select(selector):
    origins = SourceIndex(import_graph(diamond().graph)).select(selector)
    return "".join(sorted(origin.outputs[0] for origin in origins))


@pytest.mark.parametrize(
    ("selector", "outputs"),
    [
        ("/stem/Conv", "a"),
        ("d", "d"),
        ("v", "y"),
        ("/*/Conv", "ay"),
        ("re:^/(stem|left)", "ab"),
        ("op:Conv", "ay"),
        ("op:S*", "c"),
        ("module:net.left", "b"),
        ("module:net.*", "abcy"),
        ("from:b", "bdy"),
        ("after:b", "dy"),
        ("until:b", "ab"),
        ("from:op:Sigmoid", "cdy"),
        ("between:a..d", "abcd"),
        ("between:b..y", "bdy"),
        # An exact name wins over a glob, a prefix and the dots of a range.
        ("/left[0]/Relu", "b"),
        ("op:Tanh", "c"),
        ("between:join..all../head/Conv", "dy"),
    ],
)
def test_each_form_selects_its_nodes(selector, outputs):
    assert select(selector) == outputs


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("/stem/conv", "Nearest: /stem/Conv"),
        ("module:net.lfet", "net.left"),
        ("re:(", "not a regular expression"),
        ("re:tail", "no node or tensor matches"),
        ("after:y", "no node lies there"),
        ("between:b..c", "no node lies there"),
        ("between:a", "between:FIRST..LAST"),
    ],
)
def test_a_selector_that_selects_nothing_is_refused(selector, message):
    with pytest.raises(qcompiler.UsageError, match=message):
        select(selector)


def test_the_narrower_of_two_selectors_wins():
    report = build(diamond(), keep_float="from:a", keep_int8="/head/Conv", keep_int16="/stem/Conv").report
    precisions = {node["name"]: node["precision"] for node in report["nodes"]}
    assert [precisions[NODES[output][0]] for output in "ady"] == ["int16", "float", "int8"]


def test_two_precisions_for_the_same_nodes_are_refused():
    with pytest.raises(qcompiler.UsageError, match="select the same nodes"):
        build(diamond(), keep_float="a", keep_int8="/stem/Conv")


def test_a_name_survives_fusion():
    text = "g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) { c = Conv(x, w)  y = BatchNormalization(c, s, s, s, v) }"
    report = build(model(text, w=(2, 2, 1, 1), s=(2,), v=[1.0, 2.0]), keep_float="y").report
    assert [(node["op"], node["precision"]) for node in report["nodes"] if node["sources"]] == [("Conv", "float")]
