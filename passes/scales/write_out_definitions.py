from dataclasses import replace

from qcompiler.ir import Builder, Graph, Node, Replacement, rewrite
from qcompiler.quantization.analyses import Sensitivities
from qcompiler.rewrites.definitions import write_out
from qcompiler.target.lowering import lower
from qcompiler.target.target import Context, Stage, graph_pass


def _lacks_kernel(node: Node, context: Context) -> bool:
    return "_definition" in node.marks and node.precision not in context.rule(node).precisions


def _has_any(graph: Graph, context: Context) -> bool:
    return any(_lacks_kernel(node, context) for node in graph.all_nodes())


@graph_pass("write-out-definitions", Stage.SCALES, order=25, applies=_has_any, keeps=(Sensitivities,))
def write_out_definitions(graph: Graph, context: Context) -> None:
    """Where a Table or a custom op stays in float and has no such kernel, put its definition in its place."""
    target, settled = context.target, set(graph.all_nodes())

    def expand(b: Builder, node: Node) -> Replacement:
        if not _lacks_kernel(node, context):
            return None
        node.fallback = context.why_on_host(node)
        return write_out(b, node)

    rewrite(graph, expand, revisit=True)
    lower(graph, replace(target, rules={op: rule for op, rule in target.rules.items() if op != "Table"}), settled)
