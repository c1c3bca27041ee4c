"""The pass that brings every node to a form that the target has a kernel for."""

from contextlib import suppress

from qcompiler.ir import Builder, Graph, Node, Replacement, ops, rewrite, schemas
from qcompiler.ir.portability import expressible
from qcompiler.ir.rewriting import Rule
from qcompiler.rewrites.constants import fold_node
from qcompiler.rewrites.dead_code import sweep
from qcompiler.rewrites.decompositions.empty import drop_empty
from qcompiler.rewrites.decompositions.families import DECOMPOSITIONS
from qcompiler.rewrites.decompositions.function_bodies import expand_function
from qcompiler.rewrites.decompositions.ranks import merge_axes
from qcompiler.rewrites.decompositions.types import operand_types, widen_types
from qcompiler.rewrites.normal_form import normalize_node
from qcompiler.support.errors import CompileError, Unsupported, by_cause, listing
from qcompiler.target.rules import OpRule
from qcompiler.target.target import Context, Stage, Target, graph_pass


@graph_pass("legalize", Stage.LEGALIZE, order=10)
def legalize(graph: Graph, context: Context) -> None:
    """Rewrite, ONNX to ONNX, what the target or ONNX Runtime has no kernel for."""
    target, refusals = context.target, dict[Node, str]()

    def lower(b: Builder, node: Node) -> Replacement:
        for tidy in (drop_empty, fold_node, normalize_node):  # decompositions need not write the canonical form
            with suppress(Unsupported):
                if (tidied := tidy(b, node)) is not None or node.removed:
                    return tidied
            b.discard()
        problem = objection(node, target)
        if problem is None:
            return None
        causes = []
        for decompose in [] if node.fault else _remedies(node, target):
            try:
                if (replacement := decompose(b, node)) is not None:
                    _keep_integers_exact(node, b.nodes)
                    return replacement
            except Unsupported as error:
                causes.append(str(error))
            b.discard()
        refusals[node] = (*causes, problem)[0]
        return None

    rewrite(graph, lower, revisit=True)
    sweep(graph)
    _refuse(graph, {node: why for node, why in refusals.items() if not node.removed}, target)


def _keep_integers_exact(node: Node, parts: list[Node]) -> None:
    if not ops.data_tensors(node) and any(dtype.kind in "iu" for dtype in operand_types(node)):
        for part in filter(ops.holds_reals, parts):
            part.fragile = ops.ON_INTEGERS


def objection(node: Node, target: Target) -> str | None:
    """Why the target cannot take this node as it is."""
    rule = target.rules.get(node.op)
    if node.fault or rule is None:
        return node.fault or f"{target.name} has no kernel for {node.op}, and no rewrite of it applies"
    try:
        return _too_high(node, rule) or _wrong_type(node, rule) or (rule.objects and rule.objects(node)) or _unrun(node)
    except Unsupported as error:
        return str(error)


def _too_high(node: Node, rule: OpRule) -> str | None:
    if rule.max_rank is None:
        return None
    rank = max(tensor.rank for tensor in node.tensors)
    return f"{node.op} takes at most {rule.max_rank} axes, not {rank}" if rank > rule.max_rank else None


def _wrong_type(node: Node, rule: OpRule) -> str | None:
    wrong = [dtype for dtype in operand_types(node) if rule.dtypes is not None and dtype not in rule.dtypes]
    return f"{node.op} has no kernel for {wrong[0]}" if wrong else None


def _unrun(node: Node) -> str | None:
    """Calibration runs the IR on ONNX Runtime, so it needs a kernel there too."""
    if node.op in ops.OWN or expressible(node, schemas.OPSET):
        return None
    return f"ONNX Runtime cannot run this {node.op} on {listing(map(str, operand_types(node)))}"


def _remedies(node: Node, target: Target) -> list[Rule]:
    specific = [*target.decompositions.get(node.op, ()), *DECOMPOSITIONS.get(node.op, ())]
    rule = target.rules.get(node.op)
    if rule is None:
        return [*specific, expand_function]
    most = rule.max_rank

    def widen(b: Builder, node: Node) -> Replacement:
        results = widen_types(b, node, rule.dtypes)
        helps = _wrong_type(node, rule) or not any(objection(new, target) for new in b.nodes if new.op == node.op)
        return results if helps else None

    def merge(b: Builder, node: Node) -> Replacement:
        return merge_axes(b, node, most) if most is not None and _too_high(node, rule) else None

    return [merge, *([widen, *specific] if _wrong_type(node, rule) else [*specific, widen]), expand_function]


def _refuse(graph: Graph, refusals: dict[Node, str], target: Target) -> None:
    """List every cause at once. A node that only lacks a shape because of an earlier one is no cause."""
    blind: set[Node | None] = set()
    causes = []
    for node in graph.all_nodes():
        inherited = any(tensor.shape is None and tensor.producer in blind for tensor in node.inputs)
        if inherited or node in refusals:
            blind.add(node)
        unknown = schemas.schema(node.op) is None and node.op not in DECOMPOSITIONS
        if node in refusals and (unknown or not inherited):
            causes.append((node.label, refusals[node]))
    if causes:
        raise CompileError(
            f"some nodes cannot be compiled for {target.name}:{by_cause(causes)}\n"
            "Try --outputs to cut the graph before them, --shape or --set-input to make their operands constant, "
            "or another --target."
        )
