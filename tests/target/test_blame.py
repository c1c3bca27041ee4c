"""A plugin's exception names the plugin."""

from dataclasses import dataclass, replace
from functools import partial

import pytest

import qcompiler
from qcompiler.backend import Artifact, OpRule, Stage, Unsupported, UsageError, graph_pass, standard_passes
from tests.command import classifier
from tests.models import build, model
from tests.small_npu import INT8, TARGET, with_bug


def crash(*_):
    return {}["lost"]


@dataclass
class Writer:
    write: object

    def __call__(self, graph, context):
        return self.write()


def raising(error, *_):
    raise error


def with_pass(run, **fields):
    return {"passes": standard_passes([graph_pass("mine", Stage.LAYOUT, **fields)(run)])}


def failure(changes, proto=None, **options):
    with pytest.raises(qcompiler.CompileError) as caught:
        build(proto or classifier(), replace(TARGET, **changes), **options)
    assert "bug in qcompiler" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("changes", "role"),
    [
        ({"emit": crash}, "emit"),
        ({"emit": Writer(crash)}, "emit"),
        ({"configure": crash}, "configure"),
        ({"configure": lambda target, options: replace(target, emit=crash)}, "emit"),
        ({"place": crash}, "place"),
        (with_pass(crash), "the pass mine"),
        (with_pass(print, applies=crash), "applies of the pass mine"),
        ({"rules": {**TARGET.rules, "Conv": OpRule(INT8, objects=crash)}}, "objects of rules['Conv']"),
    ],
)
def test_an_exception_says_whose_it_is_and_where(changes, role):
    line = crash.__code__.co_firstlineno + 1
    assert f"the plugin for 'small-npu' failed in {role}: KeyError: 'lost' ({__file__}:{line})" in failure(changes)


def test_so_does_a_decompositions():
    proto = model("g (float[1,4] x) => (float[1,4] y) { y = Softsign(x) }")
    assert "failed in decompositions['Softsign']" in failure({"decompositions": {"Softsign": [crash]}}, proto)


@pytest.mark.parametrize(
    ("emit", "cause"),
    [
        (lambda graph: None, "TypeError"),
        (lambda graph, context: b"model", "it returned bytes, not Artifact"),
        (lambda graph, context: Artifact(b"model"), "a list of bytes or arrays"),
        (partial(raising, SystemExit(3)), "SystemExit"),
        (partial(raising, FileNotFoundError("npu-cc")), "FileNotFoundError: npu-cc"),
    ],
)
def test_an_emit_that_breaks_its_contract(emit, cause):
    message = failure({"emit": emit})
    assert "the plugin for 'small-npu' failed in emit" in message and cause in message


def test_a_refusal_is_passed_on_as_it_is():
    assert failure({"emit": partial(raising, UsageError("too little SRAM"))}) == "too little SRAM"
    assert failure({"emit": partial(raising, Unsupported("too wide"))}).endswith("cannot take this model: too wide")


def test_a_runner_that_fails(tmp_path):
    runner = with_bug(tmp_path, "x.clip(0)", "x.clamp(0)").runner
    broken = replace(TARGET, runner=runner, passes=[p for p in TARGET.passes if p.name != "fuse-activations"])
    with pytest.raises(qcompiler.CompileError, match=r"'small-npu' failed in its runner: .*AttributeError"):
        build(classifier(), broken, no_verify=False)


def test_a_pass_that_breaks_the_graph_quietly():
    assert "may lie in the plugin for 'small-npu'" in failure(with_pass(lambda graph, context: graph.nodes.reverse()))
