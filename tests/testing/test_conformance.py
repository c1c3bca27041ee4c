"""The kit must fail a backend that is wrong."""

from dataclasses import replace

import pytest

from qcompiler.backend import OpRule, Precision, Runner
from qcompiler.backends.qdq.targets import QDQ
from qcompiler.testing import Conformance, Input, case
from qcompiler.testing._conformance import Runtime

# Right for Abs, wrong for Neg and fatal for Exp.
SCRIPT = """
import os

def load(path):
    if b"Exp" in open(path, "rb").read():
        os._exit(1)
    return lambda feeds: {"y0": abs(feeds["x0"])}
"""


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    script = tmp_path_factory.mktemp("runner") / "runner.py"
    script.write_text(SCRIPT)
    runtime = Runtime(Runner("a poor runtime", script))
    yield runtime
    runtime.close()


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
        (kit({"Det": [case("Det", Input((2, 2)))]}), "Det", "has the shapes"),
        (kit(), "Exp", "a poor runtime died"),
    ],
)
def test_a_fault_fails_its_row(suite, op, message, runtime, tmp_path):
    with pytest.raises(pytest.fail.Exception, match=message):
        suite.test_op(op, Precision.FLOAT, runtime, tmp_path)
