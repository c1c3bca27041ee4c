"""Checking each row of a target's table against ONNX Runtime."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from qcompiler.data.inputs import Feeds
from qcompiler.driver.compile import prepare
from qcompiler.driver.pass_manager import run_passes
from qcompiler.driver.selection import choose_passes
from qcompiler.ir import Array, Graph, Precision
from qcompiler.ir.probing import stored
from qcompiler.options.table import Options
from qcompiler.runtime.artifact import available
from qcompiler.runtime.process import RuntimeFailure, RuntimeProcess
from qcompiler.scoring.probes import without_probes
from qcompiler.scoring.sqnr import sqnr
from qcompiler.support.errors import CompileError, InternalError
from qcompiler.support.files import write_files
from qcompiler.target.target import Context, Pass, Stage, Target
from qcompiler.testing._case import Case
from qcompiler.testing._cases import standard_cases

# These would leave a lone op in float, or fold it away.
_ECONOMIES = ("tidy-boundaries", "fuse-activations")
_LEAST_AGREEMENT = 0.9  # of integer and boolean results, where rounding may flip close calls


class Conformance:
    """Subclass it under a name that starts with `Test`, and set `target`.

    There is one test for each op in the target's table at each precision that its row lists. It compiles the op's
    cases, runs them with the target's runner, and compares with ONNX Runtime. A case that the row objects to may be
    refused or decomposed, but at least one must reach the row at that precision.
    """

    target: ClassVar[Target]
    cases: ClassVar[Mapping[str, Sequence[Case]]] = {}  # by op, beside the kit's own
    precisions: ClassVar[Collection[Precision]] = frozenset(Precision)  # those to check
    skip: ClassVar[Mapping[str, str]] = {}  # ops to leave out, with the reason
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
            pytest.skip(f"{runner.requires} is not installed")
        with RuntimeProcess() as process:  # a kernel that aborts fails one test, and the child starts anew
            yield process

    def test_op(self, op: str, precision: Precision, runtime: RuntimeProcess, tmp_path: Path) -> None:
        if op in self.skip:
            pytest.skip(self.skip[op])
        cases = [*standard_cases().get(op, ()), *self.cases.get(op, ())]
        if not cases:
            pytest.fail(f"{op} is in the table but has no case: add one to `cases`")
        misses = []
        for number, case in enumerate(cases):
            folder = tmp_path / str(number)
            folder.mkdir()
            try:
                graph, context, miss = _compile(case, op, _forced(self.target, precision), folder)
                model = folder / f"model{self.target.suffix}"
                write_files(folder, self.target.emit(graph, context).files(model.name), durable=False)
            except InternalError:
                raise
            except CompileError as error:
                misses.append(str(error))
                continue
            assert self.target.runner is not None
            feeds, names = (stored(graph, sample) for sample in case.samples), list(graph.evidence)
            try:
                actual = list(runtime.run(self.target.runner, model, feeds, names))
            except RuntimeFailure as error:
                pytest.fail(f"case {number}: {error}")
            self._compare(
                graph, list(context.reference.answers(graph, case.samples)), actual, precision, f"case {number}"
            )
            misses += [miss] if miss else []
        if len(misses) == len(cases):
            pytest.fail(f"no case reaches the row of {op} as {precision}: {'; '.join(dict.fromkeys(misses))}")

    def _compare(self, graph: Graph, expected: list[Feeds], actual: list[Feeds], precision: Precision, at: str) -> None:
        for tensor in graph.outputs:
            shapes = [[result[tensor.name].shape for result in results] for results in (expected, actual)]
            if shapes[0] != shapes[1]:
                pytest.fail(f"{at}: '{tensor.name}' has the shapes {shapes[1]}, not {shapes[0]}")
            wanted, got = _joined(expected, tensor.name), _joined(actual, tensor.name)
            if tensor.is_float and (decibels := sqnr(wanted, got)) < self.least_sqnr[precision]:
                pytest.fail(f"{at}: '{tensor.name}' reaches {decibels:.1f} dB, not {self.least_sqnr[precision]:g}")
            if not tensor.is_float and np.mean(wanted == got) < (_LEAST_AGREEMENT if precision.static else 1):
                pytest.fail(f"{at}: '{tensor.name}' differs in {np.mean(wanted != got):.0%} of its elements")


def _joined(results: list[Feeds], name: str) -> Array:
    return np.concatenate([result[name].ravel() for result in results])


def _forced(target: Target, precision: Precision) -> Target:
    """The target as it is if every node is given this precision."""
    target = target.configure(target, Options()) if target.configure else target
    rules = {op: replace(rule, risk="") for op, rule in target.rules.items()}
    passes = [step for step in target.passes if step.name not in _ECONOMIES]
    scheme = replace(target.scheme, precision=precision)
    return replace(target, rules=rules, passes=passes, scheme=scheme, integer_only=False)


def _compile(case: Case, op: str, target: Target, scratch: Path) -> tuple[Graph, Context, str | None]:
    """Also returns why the case did not reach the op's row, if it did not."""
    options = Options(opt_level=0, calib=case.samples, eval=case.samples)
    graph, context = prepare(case.model, options, target, scratch)
    canonical: set[str] = set()

    def note_ops(step: Pass, graph: Graph, seconds: float) -> None:
        if step.stage is Stage.CANONICALIZE:
            canonical.clear()
            canonical.update(node.op for node in graph.nodes)

    run_passes(graph, choose_passes(target, options), context, note_ops)
    graph = without_probes(graph)
    nodes = [node for node in graph.nodes if node.op == op]
    if op in canonical and not nodes:  # an op that canonical graphs never hold has no row to reach
        return graph, context, "it is decomposed"
    reached = not nodes or any(node.precision is target.scheme.precision for node in nodes)
    return graph, context, None if reached else nodes[0].reason
