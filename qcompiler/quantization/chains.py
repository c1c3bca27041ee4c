"""Chains of elementwise ops on one tensor. Each can be one lookup, which is rounded only once."""

from collections.abc import Callable, Sequence

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite
from qcompiler.rewrites.tables import as_table, is_pointwise
from qcompiler.target.lowering import objection
from qcompiler.target.target import Target

_WIDEST = 8  # branches of one formula; a long sum of unrelated tensors is given up on here


def tabulate_chains(
    graph: Graph, target: Target, admits: Callable[[Node], bool], wanted: Callable[[Sequence[Node]], bool]
) -> None:
    """Replace by a Table each wanted chain of two or more admitted nodes."""
    links = {n for n in graph.nodes if admits(n) and is_pointwise(n) and not n.fragile and not _fuses(n, target)}
    order, chains, taken = {node: at for at, node in enumerate(graph.nodes)}, dict[Node, list[Node]](), set[Node]()
    for last in reversed(graph.nodes):
        if last in links and last not in taken and last.output.is_float:
            chains[last] = _chain(last, links, order)
            taken.update(chains[last])

    def tabulate(b: Builder, node: Node) -> Replacement:
        chain = chains.get(node, [])
        table = as_table(b, chain) if len(chain) > 1 and wanted(chain) else None
        return None if any(objection(new, target) for new in b.nodes) else table

    rewrite(graph, tabulate, bodies=False)


def _fuses(node: Node, target: Target) -> bool:
    """A clamp that its producer applies for free, which also spares the table the values that it cuts off."""
    producer = node.inputs[0].producer
    rule = target.rules.get(producer.op) if producer and node.op in target.rules else None
    return rule is not None and node.inputs[0].sole_consumer is node and ops.clamp_bounds(node) in rule.fuses


def _chain(last: Node, links: set[Node], order: dict[Node, int]) -> list[Node]:
    """The longest chain that ends here, starts at one float tensor, and whose steps nothing else reads."""
    inside, longest, frontier = {last: None}, 1, set[Tensor]()
    node = last
    while len(frontier) <= _WIDEST:
        frontier |= {tensor for tensor in node.inputs if tensor.name and tensor.value is None}
        if len(frontier) == 1 and all(tensor.is_float for tensor in frontier):
            longest = len(inside)
        steps = (tensor for tensor in frontier if tensor.producer in links and not tensor.exported)
        private = [tensor.inputs[0] for tensor in steps if all(reader in inside for reader in tensor.outputs)]
        if not private:
            break
        node = max(private, key=order.__getitem__)
        inside[node] = None
        frontier.remove(node.output)
    return list(inside)[:longest][::-1]
