"""Minimum cuts, by Dinic's algorithm without recursion."""

from collections.abc import Hashable

SOURCE, SINK = "source", "sink"
_EMPTY = 1e-12


class Network:
    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {SOURCE: 0, SINK: 1}
        self.arcs: list[list[int]] = [[], []]
        self.heads: list[int] = []  # arc i ^ 1 is arc i reversed
        self.room: list[float] = []

    def add(self, tail: Hashable, head: Hashable, capacity: float) -> None:
        """Cutting with `tail` on the source's side and `head` on the sink's costs `capacity`."""
        for start, end, room in ((tail, head, capacity), (head, tail, 0.0)):
            self.arcs[self._number(start)].append(len(self.heads))
            self.heads.append(self._number(end))
            self.room.append(room)

    def source_side(self) -> set[Hashable]:
        """The smallest set of vertices that a minimum cut leaves with the source."""
        while (depth := self._depths())[1] >= 0:
            self._saturate(depth)
        return {key for key, number in self.numbers.items() if depth[number] >= 0}

    def _number(self, key: Hashable) -> int:
        if key not in self.numbers:
            self.numbers[key] = len(self.arcs)
            self.arcs.append([])
        return self.numbers[key]

    def _depths(self) -> list[int]:
        depth, queue = [0] + [-1] * (len(self.arcs) - 1), [0]
        for vertex in queue:
            for arc in self.arcs[vertex]:
                if self.room[arc] > _EMPTY and depth[self.heads[arc]] < 0:
                    depth[self.heads[arc]] = depth[vertex] + 1
                    queue.append(self.heads[arc])
        return depth

    def _saturate(self, depth: list[int]) -> None:
        untried, path, vertex = [list(arcs) for arcs in self.arcs], list[int](), 0
        while vertex or untried[0]:
            if vertex == 1:
                flow = min(self.room[arc] for arc in path)
                for arc in path:
                    self.room[arc] -= flow
                    self.room[arc ^ 1] += flow
                path, vertex = [], 0
            elif not untried[vertex]:
                vertex = self.heads[path.pop() ^ 1]
                untried[vertex].pop()
            elif self.room[arc := untried[vertex][-1]] > _EMPTY and depth[self.heads[arc]] == depth[vertex] + 1:
                path.append(arc)
                vertex = self.heads[arc]
            else:
                untried[vertex].pop()
