"""Graph edits. Passes go through these, which keep order, names and origins right in time linear in the nodes."""

from collections.abc import Callable, Iterable, Sequence

from qcompiler.ir.builder import Builder
from qcompiler.ir.graph import Graph, Node
from qcompiler.ir.inference import refresh
from qcompiler.ir.tensor import Tensor
from qcompiler.support.errors import CompileError, InternalError, Unsupported
from qcompiler.support.limits import MAX_NODES

# What stands for a node's outputs (None for an unused one), or None to leave the node.
Replacement = Tensor | Sequence[Tensor | None] | None
Rule = Callable[[Builder, Node], Replacement]
_DEEPEST = 200


def rewrite(graph: Graph, rule: Rule, *, revisit: bool = False, bodies: bool = True) -> None:
    """Offer each node to `rule`, in order. With `revisit`, the nodes that it adds are offered too.

    A rule matches backward, from the last node of its pattern; the others go if nothing else reads them.
    One that raises Unsupported leaves the node as it is.
    """
    pending, done = [(node, 0) for node in reversed(graph.nodes)], list[Node]()
    while pending:
        node, depth = pending.pop()
        if node.removed:
            continue
        if depth > _DEEPEST:
            raise InternalError(f"rewriting {node.label} does not end; it is at a {node.op}")
        if len(pending) + len(done) > MAX_NODES:
            raise CompileError(f"at {node.label} the graph grows past the limit of {MAX_NODES:,} nodes")
        refresh(node)
        builder = Builder(graph, node)
        try:
            replacement = rule(builder, node)
        except Unsupported:
            replacement = None
        if replacement is None:
            builder.discard()
            done.append(node)
            for body in node.bodies if bodies else ():
                rewrite(body, rule, revisit=revisit)
            continue
        _replace(builder, node, [replacement] if isinstance(replacement, Tensor) else replacement)
        if revisit:
            pending.extend((new, depth + 1) for new in reversed(builder.nodes))
        else:
            done.extend(builder.nodes)
    graph.nodes = [node for node in done if not node.removed]


def redirect(old: Tensor, new: Tensor, readers: Iterable[Node] | None = None) -> None:
    """Make the readers of `old`, by default all, read `new`."""
    for node in list(old.consumers if readers is None else readers):
        for position, tensor in enumerate(node.inputs):
            if tensor is old:
                node.inputs[position] = new


def substitute(old: Tensor, new: Tensor) -> None:
    """Make the producer of `old` write `new` instead, and its readers read that."""
    producer = old.inputs[0]
    producer.outputs[producer.outputs.index(old)] = new
    redirect(old, new)


def insert(graph: Graph, before: dict[Node, list[Node]], after: dict[Node, list[Node]] | None = None) -> None:
    """Place new nodes next to existing ones, and forget the removed ones."""
    spliced = (n for node in graph.nodes for n in (*before.get(node, ()), node, *(after or {}).get(node, ())))
    graph.nodes = [node for node in spliced if not node.removed]


def remove_unread(nodes: Iterable[Node | None]) -> list[Node]:
    """Detach those of `nodes` that nothing reads, and then their producers. Returns the ones that computed floats."""
    pending, computed = list(nodes), []
    while pending:
        node = pending.pop()
        if node is None or node.removed or any(tensor.outputs or tensor.exported for tensor in node.outputs):
            continue
        pending.extend(tensor.producer for tensor in node.inputs)
        if node.output.is_float:
            computed.append(node)
        node.detach()
    return computed


def prune(graph: Graph) -> None:
    """Drop the nodes that no output depends on. Bodies are left as they are."""
    remove_unread(graph.nodes)
    graph.nodes = [node for node in graph.nodes if not node.removed]


def _replace(builder: Builder, node: Node, results: Sequence[Tensor | None]) -> None:
    outputs, producers = list(node.outputs), [tensor.producer for tensor in node.inputs]
    if any(node.wants(i) and (i >= len(results) or results[i] is None) for i in range(len(outputs))):
        raise InternalError(f"a rewrite of {node.label} dropped an output")
    node.detach()
    added, renamed = set(builder.nodes), dict[Tensor, Tensor]()
    for old, new in zip(outputs, results):
        if new is None or not (old.outputs or old.exported):
            continue
        if new in renamed or new.producer not in added:
            new = renamed.get(new, new)
            if not old.exported:
                redirect(old, new)
                continue
            copy = node.like(builder.graph.node_names.fresh(node.name), [new], [new.like(builder.fresh("copy"))])
            copy.op, copy.attrs, copy.fault, copy.removed = "Identity", {}, "", False
            builder.nodes.append(copy)
            new = copy.output
            new.value = None
        # The old tensor lives on, so that its name and annotations do.
        old.dtype, old.pinned = new.dtype, old.pinned or new.pinned
        if new.shape is not None and not (old.is_static and old.rank == new.rank):
            old.shape = _better_shape(old, new)
        renamed[new] = old
        substitute(new, old)
    remove_unread(builder.nodes)
    builder.nodes = [new for new in builder.nodes if not new.removed]
    _pass_on_origins(node, remove_unread(producers)[::-1], builder.nodes)


def _pass_on_origins(root: Node, absorbed: list[Node], heirs: list[Node]) -> None:
    """A node that was fused is remembered by all that replaces it; one that only moved, by its own twin."""
    new_ops, absorbed_ops = {heir.op for heir in heirs}, {gone.op for gone in absorbed}
    # Where the root's op and another both appear again, the rule swapped them rather than fused them.
    moved_ops = (absorbed_ops & new_ops) - {root.op} if root.op in new_ops else set()
    fused_or_twin = {op: [gone for gone in absorbed if gone.op not in moved_ops or gone.op == op] for op in new_ops}
    for heir in heirs:
        own = () if heir.op in moved_ops else heir.origins
        inherited = [origin for gone in fused_or_twin[heir.op] for origin in gone.origins]
        heir.origins = tuple(dict.fromkeys([*own, *inherited]))


def _better_shape(old: Tensor, new: Tensor) -> tuple[int | str, ...]:
    if old.shape is None or old.rank != new.rank:
        return new.dims
    return tuple(after if isinstance(after, int) else before for before, after in zip(old.shape, new.dims))
