from qcompiler.ir import Builder, Graph, Node, Replacement, rewrite
from qcompiler.rewrites.constants import fold_node
from qcompiler.rewrites.definitions import Definition, define
from qcompiler.target.target import Context, Stage, graph_pass


def _has_custom_ops(graph: Graph, context: Context) -> bool:
    return any(rule.definition for rule in context.target.rules.values())


@graph_pass("define-custom-ops", Stage.CANONICALIZE, order=25, applies=_has_custom_ops)
def define_custom_ops(graph: Graph, context: Context) -> None:
    """Give each op whose row has a definition that meaning, and so its outputs their shapes."""
    definitions = {op: Definition(rule.definition) for op, rule in context.target.rules.items() if rule.definition}
    for scope in graph.graphs():
        scope.definitions = definitions

    def attach(b: Builder, node: Node) -> Replacement:
        if node.op in definitions:
            define(node, definitions[node.op])
        return fold_node(b, node)  # a later one's operands may get their shapes only by folding

    if any(node.op in definitions for node in graph.all_nodes()):
        rewrite(graph, attach, revisit=True)
