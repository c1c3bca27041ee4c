"""Which nodes cost the most accuracy, and the flags that raise them."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from qcompiler.analysis.noise import node_noise
from qcompiler.ir import Node, Precision, Tensor, ops
from qcompiler.report.compilation import Compilation
from qcompiler.report.trace import Trace, trace_of

_MOST = 10
_CLEAN_DB = 40.0  # what 8 bits usually leave: a better input counts as this, or every first node would look worst
_LEAST_DROP_DB = 0.1
_LEAST_SHARE = 0.001
_HAND_ON = ops.CLAMPS | ops.REARRANGEMENTS | {"Convert"}


@dataclass(frozen=True)
class Suspect:
    node: Node
    drop_db: float | None
    noise_share: float | None


def worst_nodes(nodes: Iterable[Node], traces: Mapping[str, Trace], compilation: Compilation) -> list[Suspect]:
    """By their share of the outputs' noise where that was estimated, else by the drop in SQNR across them."""
    shares = _noise_shares(compilation)
    suspects = [
        Suspect(node, _drop(node, traces), shares.get(node.name))
        for node in nodes
        if node.op != "Convert" and not compilation.is_for_layout(node) and node.precision is not Precision.FLOAT
    ]
    weights = {suspect: (suspect.noise_share if shares else suspect.drop_db) or 0 for suspect in suspects}
    ranked = sorted(suspects, key=lambda suspect: -weights[suspect])[:_MOST]
    return [suspect for suspect in ranked if weights[suspect] >= (_LEAST_SHARE if shares else _LEAST_DROP_DB)]


def _noise_shares(compilation: Compilation) -> dict[str, float]:
    shares = node_noise(compilation.planned)
    total = sum(shares.values())
    return {node.name: share / total for node, share in shares.items()} if total else {}


def _drop(node: Node, traces: Mapping[str, Trace]) -> float | None:
    sides = (map(_unconverted, node.inputs), node.outputs)
    before, after = ([found.sqnr_db for each in side if (found := trace_of(each, traces))] for side in sides)
    return min([*before, _CLEAN_DB]) - min(after) if after else None


def _unconverted(tensor: Tensor) -> Tensor:
    """What a conversion loses is the fault of the node that needs it."""
    while conversion := tensor.made_by("Convert", "Transpose"):
        tensor = conversion.inputs[0]
    return tensor


def sharing_its_scale(node: Node) -> list[Node]:
    """The node, and the integer nodes that write or read its result: while any of them remains, so does the scale."""
    found = [node]
    for member in found:
        if member.op in ops.MOVEMENTS - {"Concat"}:  # it only shows what was rounded before it
            found += _integer((tensor.producer for tensor in ops.data_inputs(member)), found)
    writers = set(found)
    for member in found:
        if member in writers or member.op in _HAND_ON:
            found += _integer((reader for tensor in member.outputs for reader in tensor.consumers), found)
    return [member for member in found if member.op != "Convert"]


def _integer(nodes: Iterable[Node | None], known: list[Node]) -> list[Node]:
    return [node for node in dict.fromkeys(nodes) if node and node.precision.static and node not in known]


def raising_selectors(nodes: Iterable[Node], compilation: Compilation) -> list[str]:
    """One for each source node. None can name a node that an interface flag added."""
    integer_only = compilation.context.target.integer_only
    if integer_only and not any(Precision.INT16 in row.precisions for row in compilation.context.target.rules.values()):
        return []
    nodes = (node for node in nodes if not compilation.is_for_layout(node))
    raisable = (node for node in nodes if not (integer_only and node.precision is Precision.INT16))
    return list(dict.fromkeys(node.origin.name for node in raisable if node.origin.outputs))


def raising_flags(nodes: Iterable[Node], compilation: Compilation, prefix: str = "") -> list[str]:
    """Quoted for a shell."""
    flag = "--keep-int16" if compilation.context.target.integer_only else "--keep-float"
    names = (prefix + name for name in raising_selectors(nodes, compilation))
    return [flag + ("=" if name.startswith("-") else " ") + shlex.quote(name) for name in names]
