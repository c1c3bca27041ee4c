"""If, Loop and Scan: toward straight-line code, or else toward a Loop that only carries state."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops
from qcompiler.ir.rewriting import prune, redirect
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.support.errors import CompileError, Unsupported
from qcompiler.support.limits import MAX_LOOP_ITERATIONS, MAX_NODES, MAX_UNROLLED_NODES, MAX_UNROLLED_WEIGHTS

# From a builder for the body, the step's number, the condition and the state: the next condition, the next state and
# then the values to stack.
Step = Callable[[Builder, Tensor, Tensor, list[Tensor]], Sequence[Tensor]]


def loop(b: Builder, steps: Tensor | None, proceed: Tensor | None, state: Sequence[Tensor], step: Step) -> list[Tensor]:
    """Add a Loop. `step` may read any tensor from outside it. A size of the state may change from step to step."""
    body = b.graph.nested()
    inner = Builder(body, b.node)
    body.inputs = [Tensor(b.fresh("step"), np.int64, ()), Tensor(b.fresh("proceed"), np.bool_, ())]
    body.inputs += [Tensor(b.fresh("state"), x.dtype, x.shape) for x in state]
    results = step(inner, body.inputs[0], body.inputs[1], body.inputs[2:])
    body.nodes = inner.nodes
    body.set_outputs(results)
    prune(body)
    operands = [steps, proceed or np.bool_(True), *state, *_capture(body)]
    return b.op("Loop", operands, {"body": body}, len(results) - 1)


def _capture(body: Graph) -> list[Tensor]:
    """Give the body its own twin of each tensor that it reads from outside, and return those that vary."""
    own, inside, captured = {*body.inputs, *(t for n in body.nodes for t in n.outputs)}, set(body.nodes), []
    for tensor in body.values():
        if tensor not in own:
            twin = tensor.like(body.tensor_names.fresh(tensor.name))
            redirect(tensor, twin, inside.intersection(tensor.outputs))
            if tensor.value is None:
                captured.append(tensor)
                body.captures.append(twin)
    return captured


@decomposes("If")
def both_branches(b: Builder, node: Node) -> Replacement:
    """Compute both, and select."""
    results = list(zip(*(b.inline(node.attrs[name], node.captured) for name in ("then_branch", "else_branch"))))
    if any(one.shape != other.shape for one, other in results):
        raise Unsupported("its branches give different shapes; freeze its condition with --set-input")
    return [b.Where(b.reshape(node.inputs[0], []), one, other) for one, other in results]


@decomposes("Scan")
def scan_as_loop(b: Builder, node: Node) -> Replacement:
    body = node.bodies[0]
    carried = len(body.inputs) - node.attr("num_scan_inputs")
    sequences, stacked = node.inputs[carried : len(body.inputs)], len(node.outputs) - carried

    def layouts(side: str, length: int) -> "zip[tuple[int, int]]":
        return zip(*(node.attr(f"scan_{side}_{name}") or [0] * length for name in ("axes", "directions")))

    sequences = [
        b.slice(b.move_axis(x, axis, 0), 0, -1, None, -1) if backward else b.move_axis(x, axis, 0)
        for x, (axis, backward) in zip(sequences, layouts("input", len(sequences)))
    ]

    def step(inner: Builder, number: Tensor, proceed: Tensor, state: list[Tensor]) -> list[Tensor]:
        return [proceed, *inner.inline(body, [*state, *(inner.Gather(x, number) for x in sequences), *node.captured])]

    results = loop(b, b.scalar(b.size(sequences[0], 0)), None, node.inputs[:carried], step)
    return results[:carried] + [
        b.move_axis(b.slice(y, 0, -1, None, -1) if backward else y, 0, axis)
        for y, (axis, backward) in zip(results[carried:], layouts("output", stacked))
    ]


def _runs_to_the_end(node: Node) -> bool:
    """Whether a Loop's condition is true from the first step to the last."""
    body, first = node.bodies[0], node.input(1)
    condition = body.outputs[0]
    while copy := condition.made_by("Identity"):
        condition = copy.inputs[0]
    return (first is None or first.scalar == 1) and (condition is body.inputs[1] or condition.scalar == 1)


def _affordable_steps(body: Graph, most_weights: float) -> float:
    nodes = body.all_nodes()
    room = min(MAX_UNROLLED_NODES, MAX_NODES // 2 - len(body.node_names.taken))  # loops may nest
    weights = sum(t.array.size for node in nodes if ops.is_heavy(node) for t in node.inputs if t.value is not None)
    return min(room // (len(nodes) + 1), max(most_weights / (weights + 1), 1))


@decomposes("Loop")
def unroll(b: Builder, node: Node, most_weights: float = MAX_UNROLLED_WEIGHTS) -> Replacement:
    """Repeat the body, if the number of steps is known and the result is not too large."""
    body, limit = node.bodies[0], node.input(0)
    steps = np.inf if limit is None else limit.scalar
    most = _affordable_steps(body, most_weights)
    if steps is not None and steps > MAX_LOOP_ITERATIONS and _runs_to_the_end(node):
        raise CompileError(f"the loop {node.label} does not end within the limit of {MAX_LOOP_ITERATIONS:,} steps")
    if steps is None or (steps > most and _runs_to_the_end(node)):
        return None
    proceed, state = node.input(1) or b.const(True), list(node.inputs[2 : len(body.inputs)])
    rows: list[list[Tensor]] = []
    for number in count():
        if number >= steps or proceed.scalar == 0:
            break
        if proceed.scalar is None or number >= most:
            return None
        counters = [b.const(np.full(t.static_shape, value, t.dtype)) for t, value in zip(body.inputs, (number, True))]
        proceed, *results = b.inline(body, [*counters, *state, *node.captured])
        state, row = results[: len(state)], results[len(state) :]
        rows.append([b.Unsqueeze(x, [0]) for x in row])
    if not rows:
        return state + [b.const(np.zeros((0, *x.typical_shape), x.dtype)) for x in body.outputs[1 + len(state) :]]
    return state + [b.concat(column, 0) for column in zip(*rows)]


@decomposes("Loop")
def carry_stacks(b: Builder, node: Node) -> Replacement:
    """Each stacked output becomes state: its elements in one growing vector, and the shape of the last of them."""
    body, limit = node.bodies[0], node.input(0)
    carried = len(body.inputs) - 2
    items = body.outputs[1 + carried :]
    if not items:
        return None

    def step(inner: Builder, number: Tensor, proceed: Tensor, state: list[Tensor]) -> list[Tensor]:
        counters = [inner.reshape(x, formal.static_shape) for x, formal in zip((number, proceed), body.inputs)]
        results = inner.inline(body, [*counters, *state[:carried], *node.captured])
        stacks, latest = state[carried : carried + len(items)], results[1 + carried :]
        grown = [inner.Concat(stack, inner.reshape(x, [-1]), axis=0) for stack, x in zip(stacks, latest)]
        shapes = [inner.vector([inner.reshape(inner.Add(number, 1), [1]), *inner.sizes(x)]) for x in latest]
        return [*results[: 1 + carried], *grown, *shapes]

    empty = [b.const(np.zeros(0, x.dtype)) for x in items]
    shapes = [b.const([0, *x.typical_shape]) for x in items]
    results = loop(b, limit, node.input(1), [*node.inputs[2 : 2 + carried], *empty, *shapes], step)
    steps = max(limit.ints[0], 0) if limit and limit.value is not None and _runs_to_the_end(node) else "unknown"

    def unflatten(item: Tensor, stack: Tensor, shape: Tensor) -> Tensor:
        known = enumerate((steps, *item.dims))
        sizes = [dim if isinstance(dim, int) else b.slice(shape, 0, axis, axis + 1) for axis, dim in known]
        return b.Reshape(stack, b.vector(sizes), allowzero=1)

    return [*results[:carried], *map(unflatten, items, results[carried:], results[carried + len(items) :])]
