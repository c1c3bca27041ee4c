"""A finished compile, and the counts that summaries and reports share."""

from dataclasses import dataclass, field

from qcompiler._inspection import Inspector
from qcompiler._pass_manager import Context
from qcompiler._target import Artifact
from qcompiler.calibration.ports import Feeds
from qcompiler.ir import Graph, Node, Precision, ops
from qcompiler.verify.verdict import Verdict

_KEPT_SAMPLES = 4


@dataclass
class Compilation:
    graph: Graph  # as emitted, but for probes
    context: Context
    inspector: Inspector
    artifact: Artifact
    verdict: Verdict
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

    def precision_name(self, node: Node) -> str:
        unsigned = node.precision is Precision.INT8 and self.context.target.scheme.unsigned
        return "uint8" if unsigned else node.precision.value
