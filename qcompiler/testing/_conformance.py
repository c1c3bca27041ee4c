"""Checking each row of a target's table against ONNX Runtime, and against the compiler's simulation."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import pytest

from qcompiler.ir import Precision
from qcompiler.options.table import Options
from qcompiler.runtime.artifact import available, why_unavailable
from qcompiler.runtime.process import RuntimeProcess
from qcompiler.scoring.codes import Tolerance
from qcompiler.target.flaws import check_target
from qcompiler.target.target import Target
from qcompiler.testing._case import Case
from qcompiler.testing._cases import standard_cases
from qcompiler.testing._row import Row
from qcompiler.testing._row_cases import row_cases

# These would leave a lone op in float, or fold it away.
_ECONOMIES = ("tidy-boundaries", "fuse-activations")


class Conformance:
    """Subclass it under a name that starts with `Test`, and set `target`.

    There is one test for each op in the target's table at each precision that its row lists. It compiles the op's
    cases, runs them with the target's runner, and compares with ONNX Runtime; an integer kernel also with the
    compiler's simulation, in codes. A case that the row objects to may be refused or decomposed, but at least one must
    reach the row at that precision.
    """

    target: ClassVar[Target]
    cases: ClassVar[Mapping[str, Sequence[Case]]] = {}  # by op, beside the kit's own
    precisions: ClassVar[Collection[Precision]] = frozenset(Precision)  # those to check
    skip: ClassVar[Mapping[str, str]] = {}  # ops to leave out, with the reason
    tolerances: ClassVar[Mapping[str | tuple[str, Precision], Tolerance]] = {}  # by op, or by op and precision
    least_sqnr: ClassVar[Mapping[Precision, float]] = {
        Precision.FLOAT: 60.0,
        Precision.INT16: 35.0,
        Precision.DYNAMIC: 30.0,
        Precision.INT8: 20.0,
    }

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.function.__name__ == "test_op":
            rules = self.target.rules
            rows = sorted((op, each) for op in rules for each in rules[op].precisions if each in self.precisions)
            metafunc.parametrize(("op", "precision"), rows, ids=[f"{op}-{precision}" for op, precision in rows])

    @pytest.fixture(scope="class")
    @classmethod
    def runtime(cls) -> Iterator[RuntimeProcess]:
        runner = cls.target.runner
        if runner is None:
            pytest.fail(f"{cls.target.name} has no runner, so its files cannot be checked")
        if not available(runner):
            pytest.skip(str(why_unavailable(runner)))
        with RuntimeProcess() as process:  # a kernel that aborts fails one test, and the child starts anew
            yield process

    def test_op(self, op: str, precision: Precision, runtime: RuntimeProcess, tmp_path: Path) -> None:
        if op in self.skip:
            pytest.skip(self.skip[op])
        target = _forced(self.target, precision)
        derived = row_cases(op, self.target.rules[op], precision)
        cases = [*standard_cases().get(op, ()), *derived, *self.cases.get(op, ())]
        if not cases:
            pytest.fail(f"{op} is in the table but has no case: add one to `cases`")
        tolerance = self.tolerances.get((op, precision), self.tolerances.get(op))
        row = Row(op, target, tolerance, self.least_sqnr[precision], runtime, tmp_path)
        misses: list[str] = []
        for number, case in enumerate(cases):
            misses += filter(None, [row.check(case, first=len(misses) == number)])
        if len(misses) == len(cases):
            pytest.fail(f"no case reaches the row of {op} as {precision}: {'; '.join(dict.fromkeys(misses))}")


def _forced(target: Target, precision: Precision) -> Target:
    """The target as it is if every node is given this precision."""
    check_target(target, target.name)
    if target.configure:
        check_target(target := target.configure(target, Options(target=target.name)), target.name, configured=True)
    rules = {op: replace(rule, risk="") if rule.risk else rule for op, rule in target.rules.items()}
    passes = [step for step in target.passes if step.name not in _ECONOMIES]
    scheme = replace(target.scheme, precision=precision)
    return replace(target, rules=rules, passes=passes, scheme=scheme, integer_only=False, host=None)
