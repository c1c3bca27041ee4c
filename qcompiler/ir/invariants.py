"""What every graph must satisfy between passes."""

from qcompiler.ir import Graph


def structural_problem(graph: Graph) -> str | None:
    """The first way in which the graph breaks the IR's invariants."""
    for scope in graph.graphs():
        ready, nodes = {*scope.inputs, *scope.captures}, set(scope.nodes)
        for node in scope.nodes:
            for tensor in node.inputs:
                if tensor.name and tensor.value is None and tensor not in ready:
                    return f"{node.label} reads '{tensor.name}' before anything writes it"
            ready.update(node.outputs)
            if any(reader not in nodes for tensor in node.outputs for reader in tensor.outputs):
                return f"an output of {node.label} is read by a node that is not in the graph"
        if missing := [tensor.name for tensor in scope.outputs if tensor not in ready]:
            return f"nothing writes the output '{missing[0]}'"
    return None
