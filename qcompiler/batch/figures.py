"""What a summary says of a compiled file, and what a baseline holds the next one to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qcompiler.ir import Precision
from qcompiler.report.compilation import Compilation
from qcompiler.report.document import onnx_type
from qcompiler.scoring.probes import without_probes


@dataclass(frozen=True)
class Figures:
    """Under the summary's keys. Each is empty where it is not known."""

    task: Mapping[str, Any] | None = None  # as in the report
    sqnr_db: Mapping[str, float] = field(default_factory=dict)
    uncentred_db: Mapping[str, float] = field(default_factory=dict)  # what release 0.1.0 called `sqnr_db`
    size_bytes: int | None = None
    fallbacks: Mapping[str, Any] | None = None  # {device, count, share}
    ops: Mapping[str, int] = field(default_factory=dict)
    precisions: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def of(compilation: Compilation) -> "Figures":
        task = compilation.validation.task
        return Figures(
            task.as_json() if task else None,
            {score.name: score.sqnr_db for score in compilation.validation.scores},
            {score.name: score.uncentred_db for score in compilation.validation.scores},
            compilation.size,
            _fallbacks(compilation),
            dict(Counter(map(onnx_type, without_probes(compilation.graph).all_nodes())).most_common()),
            dict(Counter(map(compilation.precision_name, compilation.computing)).most_common()),
        )


def _fallbacks(compilation: Compilation) -> dict[str, Any] | None:
    """The ops that a device leaves to its host. With no device, those that an integer target leaves in float."""
    if placement := compilation.placement:
        return {"device": placement.device, "count": len(placement.fallbacks), "share": placement.fallback_share}
    if not compilation.context.target.quantizes:
        return None
    nodes = compilation.computing
    count = sum(node.precision is Precision.FLOAT for node in nodes)
    return {"device": None, "count": count, "share": count / max(len(nodes), 1)}


def describe_fallbacks(fallbacks: Mapping[str, Any]) -> str:
    where = f"off {fallbacks['device']}" if fallbacks["device"] else "in float"
    return f"{fallbacks['share']:.1%} of ops {where}"


def describe_task(task: Mapping[str, Any]) -> str:
    if task["labelled"]:
        return f"{task['metric']} {task['file']:.2f} of the source's {task['source']:.2f}"
    return f"about {task['drop']:z.2f} {task['metric']} lost"
