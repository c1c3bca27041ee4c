"""A finished compile, and the counts that summaries and reports share."""

from dataclasses import dataclass, field

import onnx

from qcompiler._inspection import Inspector
from qcompiler._pass_manager import Context
from qcompiler._target import Artifact
from qcompiler.calibration.ports import Feeds
from qcompiler.ir import Graph, Node, Precision, ops
from qcompiler.passes.plan.static_scales import usual_precision
from qcompiler.verify.verdict import Verdict

_KEPT_SAMPLES = 4


@dataclass
class Compilation:
    graph: Graph  # as emitted, but for probes
    context: Context
    inspector: Inspector
    artifact: Artifact
    verdict: Verdict
    rescuable: bool  # the level and the flags let the compiler raise precisions unasked
    samples: list[Feeds] = field(init=False)  # kept, since a report may be asked for after the data is gone

    def __post_init__(self) -> None:
        data = self.context.data
        self.samples = list(data.feeds(data.verdict.spread(_KEPT_SAMPLES)))

    @property
    def size(self) -> int:
        return sum(getattr(chunk, "nbytes", None) or len(chunk) for chunk in self.artifact.chunks)

    @property
    def computing(self) -> list[Node]:
        """The nodes that work on real numbers, conversions aside."""
        return [node for node in self.graph.all_nodes() if node.op != "Convert" and ops.holds_reals(node)]

    @property
    def calibrated(self) -> bool:
        """Whether activations were meant to have static scales."""
        return usual_precision(self.graph, self.context).static

    @property
    def narrowed_doubles(self) -> bool:
        source = self.context.judge.source.model.graph
        types = [info.type.tensor_type.elem_type for info in (*source.input, *source.output)]
        types += [attribute.i for node in source.node for attribute in node.attribute if attribute.name == "to"]
        return onnx.TensorProto.DOUBLE in types

    def precision_name(self, node: Node) -> str:
        unsigned = node.precision is Precision.INT8 and self.context.target.scheme.unsigned
        return "uint8" if unsigned else node.precision.value
