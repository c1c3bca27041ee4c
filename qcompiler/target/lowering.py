"""Bringing nodes to a form that a target, or else its host, has a kernel for."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from qcompiler.ir import Builder, Graph, Node, Precision, Replacement, ops, rewrite, schemas
from qcompiler.ir.rewriting import Rule
from qcompiler.ir.subgraphs import extract
from qcompiler.ir.windows import Window
from qcompiler.rewrites.constants import fold_node
from qcompiler.rewrites.dead_code import sweep
from qcompiler.rewrites.decompositions.empty import drop_empty
from qcompiler.rewrites.decompositions.families import DECOMPOSITIONS
from qcompiler.rewrites.decompositions.function_bodies import expand_function
from qcompiler.rewrites.decompositions.ranks import merge_axes
from qcompiler.rewrites.decompositions.types import operand_types, widen_types
from qcompiler.rewrites.definitions import Definition, decomposed, runs, write_out
from qcompiler.rewrites.large_kernels import split_kernel
from qcompiler.rewrites.normal_form import normalize_node
from qcompiler.rewrites.tables import as_table, is_pointwise
from qcompiler.support.errors import CompileError, Unsupported, by_cause, listing
from qcompiler.target.rules import OpRule
from qcompiler.target.target import Target


def lower(graph: Graph, target: Target, settled: Collection[Node] = ()) -> None:
    """Rewrite every node but the `settled` ones until it has a kernel. Refuse the rest, all at once."""
    _refuse(graph, _lower(graph, target, settled), target)


def _lower(graph: Graph, target: Target, settled: Collection[Node] = ()) -> dict[Node, str]:
    """Returns the nodes that are left without a kernel, and why."""
    host, refusals = target.host if isinstance(target.host, Target) else None, dict[Node, str]()

    def lower_node(b: Builder, node: Node) -> Replacement:
        if node in settled:
            return None
        for tidy in (drop_empty, fold_node, normalize_node):  # decompositions need not write the canonical form
            with suppress(Unsupported):
                if (tidied := tidy(b, node)) is not None or node.removed:
                    return tidied
            b.discard()
        if host and not node.fallback:
            node.fallback = "it is inside an If or a Loop" if b.graph is not graph else _misfit(node, target)
        runner = host if host and node.fallback else target
        _keep_whole(node, runner)
        if (problem := objection(node, runner)) is None:
            return None
        causes = []
        for decompose in [] if node.fault else _remedies(node, runner):
            try:
                if (replacement := decompose(b, node)) is not None:
                    _keep_integers_exact(node, b.nodes)
                    for part in b.nodes:
                        part.fallback = node.fallback
                    return replacement
            except Unsupported as error:
                causes.append(str(error))
            b.discard()
        refusals[node] = (*causes, problem)[0]
        return None

    rewrite(graph, lower_node, revisit=True)
    sweep(graph)
    return {node: why for node, why in refusals.items() if not node.removed}


def _misfit(node: Node, target: Target) -> str:
    """Why the node goes to the host. It goes whole: half on each side, it would only cut more partitions."""
    if node.bodies:
        return "the host runs all control flow"
    # A layer of dynamic size is refused instead, since --shape is the remedy and the host would get all the work.
    if target.static_shapes and not (ops.is_heavy(node) or all(tensor.is_static for tensor in node.tensors)):
        return f"{target.name} needs static shapes"
    problem = objection(node, target)
    if problem is None or node.fault:
        return ""
    trial = extract([node])
    if _lower(trial, replace(target, host=None)):
        return problem
    if target.integer_only or all(_keeps_accuracy(part, target) for part in trial.nodes):
        return ""
    return f"{target.name} has no kernel for this {node.op}, and 8 bits would ruin its parts"


def _keeps_accuracy(part: Node, target: Target) -> bool:
    return not (part.fragile and ops.holds_reals(part)) or bool(target.rules[part.op].precisions - {Precision.INT8})


def _keep_whole(node: Node, target: Target) -> None:
    """An op with a row is not taken apart just because ONNX Runtime, which calibrates, lacks it."""
    rule = target.rules.get(node.op)
    if rule is None or node.fault or schemas.has_kernel(node.op) or runs(node):
        return
    with suppress(Unsupported):
        if not _row_objection(node, rule) and all(map(runs, Definition(decomposed)(node).nodes)):
            node.marks["_definition"] = Definition(decomposed)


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
        return _row_objection(node, rule) or _unrun(node)
    except Unsupported as error:
        return str(error)


def _row_objection(node: Node, rule: OpRule) -> str | None:
    limit = _too_high(node, rule) or _wrong_type(node, rule) or too_large(node, rule)
    return limit or (rule.objects(node) if rule.objects else None)


def _too_high(node: Node, rule: OpRule) -> str | None:
    if rule.max_rank is None:
        return None
    rank = max(tensor.rank for tensor in node.tensors)
    return f"{node.op} takes at most {rule.max_rank} axes, not {rank}" if rank > rule.max_rank else None


def _wrong_type(node: Node, rule: OpRule) -> str | None:
    wrong = [dtype for dtype in operand_types(node) if rule.dtypes is not None and dtype not in rule.dtypes]
    return f"{node.op} has no kernel for {wrong[0]}" if wrong else None


def too_large(node: Node, rule: OpRule) -> str | None:
    windowed = node.op in ops.CONVOLUTIONS or "kernel_shape" in node.attrs
    if rule.max_kernel is None or not windowed or max(kernel := Window.of(node).kernel) <= rule.max_kernel:
        return None
    return f"{node.op} takes kernels of at most {rule.max_kernel}, not {'x'.join(map(str, kernel))}"


def _unrun(node: Node) -> str | None:
    """Calibration runs the IR on ONNX Runtime, so it needs a kernel there too."""
    if runs(node):
        return None
    if schemas.schema(node.op) is None:
        return f"{node.op} is no ONNX op, so its row needs a `definition` to calibrate on"
    return f"ONNX Runtime cannot run this {node.op} on {listing(map(str, operand_types(node)))}"


def _remedies(node: Node, target: Target) -> list[Rule]:
    table = [partial(_look_up, target=target)] if has_tables(target) and node.op != "Table" else []
    specific: list[Rule] = [*target.decompositions.get(node.op, ()), *table, *DECOMPOSITIONS.get(node.op, ())]
    rule = target.rules.get(node.op)
    if rule is None:
        return [*specific, write_out, expand_function]
    most = rule.max_rank
    if rule.max_kernel is not None:
        specific.insert(len(target.decompositions.get(node.op, ())), partial(split_kernel, most=rule.max_kernel))

    def widen(b: Builder, node: Node) -> Replacement:
        results = widen_types(b, node, rule.dtypes)
        helps = _wrong_type(node, rule) or not any(objection(new, target) for new in b.nodes if new.op == node.op)
        return results if helps else None

    def merge(b: Builder, node: Node) -> Replacement:
        return merge_axes(b, node, most) if most is not None and _too_high(node, rule) else None

    return [merge, *([widen, *specific] if _wrong_type(node, rule) else [*specific, widen]), write_out, expand_function]


def has_tables(target: Target) -> bool:
    return "Table" in target.rules and target.scheme.precision.static


def _look_up(b: Builder, node: Node, target: Target) -> Replacement:
    table = as_table(b, [node]) if is_pointwise(node) and not node.fragile else None
    return None if any(objection(new, target) for new in b.nodes) else table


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
