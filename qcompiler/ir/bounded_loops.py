"""Sessions for models with a Loop, which could otherwise spin for ever where no signal reaches them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from qcompiler.support.errors import CompileError, listing
from qcompiler.support.limits import MAX_LOOP_ITERATIONS, MAX_RUN_SECONDS

_ADVICE = "Check that it ends on these inputs, and give real ones with --calib."


def loops(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        if node.op_type == "Loop":
            yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from loops(attribute.g)


class BoundedSession(ort.InferenceSession):  # type: ignore[misc]
    """Raises CompileError when a loop passes the limit on iterations, or a run the one on time."""

    def __init__(self, model: onnx.ModelProto, *arguments: Any, **keywords: Any) -> None:
        bounded = onnx.ModelProto()
        bounded.CopyFrom(model)
        self._loop_names = {}
        for index, loop in enumerate(list(loops(bounded.graph))):
            tripwire = f"qcompiler.tripwire.{index}.check"
            self._loop_names[tripwire] = f"'{loop.name or next(iter(loop.output), 'Loop')}'"
            for attribute in loop.attribute:
                if attribute.name == "body" and attribute.g.input:
                    _add_tripwire(attribute.g, tripwire)
        super().__init__(bounded.SerializeToString(), *arguments, **keywords)

    def run(self, output_names: Any, input_feed: Any) -> Any:
        options = ort.RunOptions()
        options.log_severity_level = 4
        with ThreadPoolExecutor(1) as pool:  # so that this thread hears Ctrl-C
            try:
                return pool.submit(super().run, output_names, input_feed, options).result(MAX_RUN_SECONDS)
            except TimeoutError:
                names = listing(self._loop_names.values())
                raise CompileError(f"the Loop {names} runs past the limit of {MAX_RUN_SECONDS} s. {_ADVICE}") from None
            except Exception as error:
                for name in (name for tripwire, name in self._loop_names.items() if tripwire in str(error)):
                    limit = f"{MAX_LOOP_ITERATIONS:,} iterations"
                    raise CompileError(f"the Loop {name} runs past the limit of {limit}. {_ADVICE}") from None
                raise
            finally:
                options.terminate = True


def _add_tripwire(body: onnx.GraphProto, name: str) -> None:
    """A Gather that indexes past its table once the iteration number reaches the limit."""
    limit, table, index = (f"{name}.{part}" for part in ("limit", "table", "index"))
    body.node.extend(
        [
            helper.make_node("Constant", [], [limit], value=numpy_helper.from_array(np.array(MAX_LOOP_ITERATIONS))),
            helper.make_node("Constant", [], [table], value=numpy_helper.from_array(np.zeros(1, np.float32))),
            helper.make_node("Div", [body.input[0].name, limit], [index]),
            helper.make_node("Gather", [table, index], [name], name),
        ]
    )
