"""The kit must fail a backend that is wrong."""

from dataclasses import replace

import pytest

from qcompiler.backend import OpRule, Precision, Runner
from qcompiler.backends.qdq.targets import QDQ
from qcompiler.runtime.process import RuntimeProcess
from qcompiler.testing import Conformance, Input, case

# Right for Abs, wrong for Neg and fatal for Exp.
SCRIPT = """
import os

def load(path):
    if b"Exp" in open(path, "rb").read():
        os._exit(1)
    return lambda feeds: {"y0": abs(feeds["x0"])}
"""


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    script = tmp_path_factory.mktemp("runner") / "runner.py"
    script.write_text(SCRIPT)
    return Runner("a poor runtime", script)


def kit(cases=None, **rules):
    suite = Conformance()
    suite.target, suite.cases = replace(QDQ, rules={**QDQ.rules, **rules}), cases or {}
    return suite


@pytest.mark.parametrize(
    ("suite", "op", "message"),
    [
        (kit(), "Neg", "reaches -.* dB"),
        (kit(), "Det", "has no case"),
        (kit(Abs=OpRule(objects=lambda node: "never")), "Abs", "no case reaches the row"),
        (kit({"Det": [case("Det", Input((2, 2)))]}), "Det", "has the shape"),
        (kit(), "Exp", "a poor runtime cannot load .* exited with status 1"),
    ],
)
def test_a_fault_fails_its_row(suite, op, message, runner, tmp_path):
    suite.target = replace(suite.target, runner=runner)
    with RuntimeProcess() as runtime, pytest.raises(pytest.fail.Exception, match=message):
        suite.test_op(op, Precision.FLOAT, runtime, tmp_path)
