"""What happens between passes: timing, --dump-ir and --verify-each."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Graph
from qcompiler.ir.exporter import export
from qcompiler.ir.invariants import structural_problem
from qcompiler.ir.probing import stored
from qcompiler.ir.serialization import onnx_files
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.scoring.sqnr import sqnr
from qcompiler.support.errors import InternalError, first_line
from qcompiler.support.files import write_files
from qcompiler.target.target import Context, Pass, Stage

_SAME_FUNCTION_DB = 30


class Inspector:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.times: list[tuple[str, float]] = []
        self._previous: Feeds | None = None

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with self.context.progress.step(name):
            yield
        self.times.append((name, time.perf_counter() - start))

    def go_back(self) -> None:
        """The next pass runs on an earlier graph, so its outputs are not held to the last one's."""
        self._previous = None

    def after_pass(self, step: Pass, graph: Graph, seconds: float) -> None:
        self.times.append((step.name, seconds))
        options = self.context.options
        if options.dump_ir:
            name = f"{len(self.times):02}-{step.name}.onnx"
            write_files(options.dump_ir, onnx_files(export(graph), name), durable=False)
        if options.verify_each:
            self._verify(step, graph)

    def _verify(self, step: Pass, graph: Graph) -> None:
        if problem := structural_problem(graph):
            raise InternalError(f"after the pass {step.name}, {problem}")
        try:
            session = export(graph, graph.outputs).session()
            results = session.run(None, stored(graph, self.context.data.example()))
        except RUNTIME_ERRORS as error:
            if self._previous is None:  # until it is legalized, the source may hold what ONNX Runtime cannot run
                return
            raise InternalError(f"after the pass {step.name}, the graph does not run: {first_line(error)}") from None
        current = {tensor.name: result for tensor, result in zip(graph.outputs, results)}
        for name, before in (self._previous or {}).items() if step.stage < Stage.SCALES else ():
            if name in graph.scored and (
                before.shape != current[name].shape or sqnr(before, current[name]) < _SAME_FUNCTION_DB
            ):
                raise InternalError(f"the pass {step.name} changed the value of the output '{name}'")
        self._previous = current
