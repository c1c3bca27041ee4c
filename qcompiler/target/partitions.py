"""Cutting a graph between a device and its host."""

from collections.abc import Collection, Sequence

from qcompiler.ir import Node


def cut(nodes: Sequence[Node], on_host: Collection[Node]) -> list[list[Node]]:
    """The nodes in runs that are each on one side, in an order in which they can run.

    Device and host take turns, and in each turn do all that they can. So no two runs wait for each other, and the
    device has as many as the path that leaves it most often forces on any cut.
    """
    either_first = [_turns(nodes, on_host, host_first) for host_first in (True, False)]
    return min(either_first, key=lambda runs: (sum(run[0] not in on_host for run in runs), len(runs)))


def _turns(nodes: Sequence[Node], on_host: Collection[Node], host_first: bool) -> list[list[Node]]:
    turn_of: dict[Node | None, int] = {None: 0}
    runs: dict[int, list[Node]] = {}
    for node in nodes:
        turn = max((turn_of[tensor.producer] for tensor in node.inputs), default=0)
        is_hosts = (turn % 2 == 0) == host_first
        turn_of[node] = turn + (is_hosts != (node in on_host))
        runs.setdefault(turn_of[node], []).append(node)
    return [runs[turn] for turn in sorted(runs)]
