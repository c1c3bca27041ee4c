"""The recipes of docs/contributing.md, each in place of what the compiler has."""

from dataclasses import replace

import pytest

from qcompiler.backend import standard_passes
from qcompiler.backends.tflite import table, targets
from qcompiler.rewrites.decompositions.registry import DECOMPOSITIONS
from tests.backends import test_conformance
from tests.docs.pages import ROOT, blocks
from tests.docs.stand_ins import CLASSIFIER
from tests.models import build, codes, fidelity, model, tflite_operators

DECOMPOSITION, ROW, PASS, PASS_TEST, TARGET, TARGET_TEST = (
    text for language, text in blocks(ROOT / "docs/contributing.md") if language == "python"
)


def defined_by(text, **names):
    exec(text, names)
    return names


def unary(op):
    return model(f"g (float[2,8] x) => (float[2,8] y) {{ y = {op}(x) }}")


@pytest.mark.parametrize(
    ("recipe", "op", "operator"),
    [(DECOMPOSITION, "Softsign", "ABS"), (ROW, "LeakyRelu", "LEAKY_RELU")],
    ids=["decomposition", "row"],
)
def test_adding_an_op(recipe, op, operator, monkeypatch):
    monkeypatch.setitem(DECOMPOSITIONS, op, [])
    for rows in (table.RULES, table.LOWERINGS):
        monkeypatch.delitem(rows, op, raising=False)
    defined_by(recipe)
    assert DECOMPOSITIONS[op] or op in table.RULES
    data = build(unary(op), "tflite-fp32").data
    assert operator in codes(data) and fidelity(unary(op), data) > 90


def test_adding_a_pass(monkeypatch):
    passes = standard_passes([defined_by(PASS)["drop_double_negation"]])
    monkeypatch.setattr(targets, "INT8", replace(targets.INT8, passes=passes))
    defined_by(PASS_TEST)["test_two_negations_cancel"]()


def test_adding_a_target(monkeypatch):
    target = defined_by(TARGET, **vars(targets))["SYMMETRIC"]
    monkeypatch.setattr(targets, "SYMMETRIC", target, raising=False)
    assert defined_by(TARGET_TEST, **vars(test_conformance))["TestSymmetric"].target is target
    monkeypatch.setattr(targets, "INT8", target)
    operators = tflite_operators(build(CLASSIFIER, opt_level=1, outputs="logits").data)
    assert {zero for operator in operators for zero in operator["outputs"][0]["zero_point"]} == {0}
