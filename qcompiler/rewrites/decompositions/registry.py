"""The table of shared decompositions."""

from collections.abc import Callable
from typing import TypeVar

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.ir.rewriting import Rule

Decorated = TypeVar("Decorated", bound=Rule)
DECOMPOSITIONS: dict[str, list[Rule]] = {}


def decomposes(*ops: str, fragile: bool = False) -> Callable[[Decorated], Decorated]:
    """Register a rewrite for nodes of these ops that a target cannot take as they are.

    Rewrites of one op are tried in order. Each returns None if it does not apply, or raises Unsupported with a cause
    for the user. It need only take a step toward simpler ops, since its nodes are legalized in turn. With `fragile`,
    those nodes form a group that 8 bits would ruin, which the plan keeps above int8 as a whole.
    """

    def register(decompose: Decorated) -> Decorated:
        def grouped(b: Builder, node: Node) -> Replacement:
            replacement = decompose(b, node)
            keep_precise(b, node)
            return replacement

        for op in ops:
            DECOMPOSITIONS.setdefault(op, []).append(grouped if fragile else decompose)
        return decompose

    return register


def keep_precise(b: Builder, node: Node) -> None:
    """Keep the nodes built so far above int8, as parts of this node."""
    for part in b.nodes:
        part.fragile = part.fragile or node.op
