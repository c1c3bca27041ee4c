"""What happens between passes: timing, --dump-ir, --verify-each, and the snapshots that reports read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from qcompiler._errors import InternalError, first_line
from qcompiler._files import write_files
from qcompiler._pass_manager import Context, Pass, Stage
from qcompiler.calibration.ports import Feeds
from qcompiler.ir import Graph
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import stored
from qcompiler.ir.serialization import onnx_files
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.verify.scoring import sqnr

_SAME_FUNCTION_DB = 30


class Inspector:
    def __init__(self, graph: Graph, context: Context) -> None:
        self.graph, self.context = graph, context
        self.times: list[tuple[str, float]] = []
        self.planned = self.quantized = graph  # the last float graph, and the last one in the source's layout
        self._previous: Feeds | None = None

    def resume(self, graph: Graph) -> None:
        """Follow another float graph through the passes that quantize it."""
        self.graph, self.planned = graph, graph.copy()

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with self.context.progress.step(name):
            yield
        self.times.append((name, time.perf_counter() - start))

    def after_pass(self, step: Pass, seconds: float) -> None:
        self.times.append((step.name, seconds))
        options, following = self.context.options, self.context.pending[:1]
        if following and step.stage < Stage.SCALES <= following[0].stage:
            self.planned = self.graph.copy()
        if following and step.stage < Stage.ACCELERATE <= following[0].stage:
            self.quantized = self.graph.copy()
        if options.dump_ir:
            name = f"{len(self.times):02}-{step.name}.onnx"
            write_files(options.dump_ir, onnx_files(export(self.graph), name), durable=False)
        if options.verify_each:
            self._verify(step)

    def _verify(self, step: Pass) -> None:
        if problem := structural_problem(self.graph):
            raise InternalError(f"after the pass {step.name}, {problem}")
        try:
            session = export(self.graph, self.graph.outputs).session()
            results = session.run(None, stored(self.graph, self.context.data.example()))
        except RUNTIME_ERRORS as error:
            if self._previous is None:  # until it is legalized, the source may hold what ONNX Runtime cannot run
                return
            raise InternalError(f"after the pass {step.name}, the graph does not run: {first_line(error)}") from None
        current = {tensor.name: result for tensor, result in zip(self.graph.outputs, results)}
        for name, before in (self._previous or {}).items() if step.stage < Stage.SCALES else ():
            if name in self.context.judge.scored and (
                before.shape != current[name].shape or sqnr(before, current[name]) < _SAME_FUNCTION_DB
            ):
                raise InternalError(f"the pass {step.name} changed the value of the output '{name}'")
        self._previous = current


def structural_problem(graph: Graph) -> str | None:
    """The first way in which the graph breaks the IR's invariants."""
    for scope in graph.graphs():
        ready, nodes = {*scope.inputs, *scope.captures}, set(scope.nodes)
        for node in scope.nodes:
            for tensor in node.inputs:
                if tensor.name and tensor.value is None and tensor not in ready:
                    return f"{node.label} reads '{tensor.name}' before anything writes it"
            ready.update(node.outputs)
            if any(reader not in nodes for tensor in node.outputs for reader in tensor.outputs):
                return f"an output of {node.label} is read by a node that is not in the graph"
        if missing := [tensor.name for tensor in scope.outputs if tensor not in ready]:
            return f"nothing writes the output '{missing[0]}'"
    return None
