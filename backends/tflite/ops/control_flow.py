"""IF and WHILE, whose bodies are subgraphs."""

from dataclasses import replace

import numpy as np

from qcompiler.backend import Node, Tensor
from qcompiler.backends.tflite.program import Emitter, Slot
from qcompiler.backends.tflite.table import lowers


def _ranked(node: Node) -> str | None:
    unranked = [tensor.name for tensor in node.tensors if tensor.shape is None]
    return f"the rank of '{unranked[0]}' depends on the data" if unranked else None


@lowers("If", dtypes=None, objects=_ranked)
def branch(out: Emitter, node: Node) -> None:
    indices = {}
    for name in ("then", "else"):
        body = out.nested(f"{node.name}/{name}")
        body.lower(node.attrs[f"{name}_branch"])
        indices[f"{name.title()}SubgraphIndex"] = body.index
    out.add("IF", node.inputs, node.outputs, "If", **indices)


def _loop_objection(node: Node) -> str | None:
    stacks = len(node.outputs) > len(node.bodies[0].inputs) - 2
    return "WHILE cannot stack outputs" if stacks else _ranked(node)


def _twin(slot: Slot, role: str) -> Slot:
    return replace(slot, name=f"{slot.name}/{role}", data=None)


def _shaped_like(out: Emitter, value: Tensor, like: Slot) -> Slot:
    """A counter or a condition may come as a scalar or as a vector of one."""
    if value.shape == like.shape:
        return out.slot(value)
    return out.add("RESHAPE", [value, out.const(like.shape)], [_twin(like, "shaped")])


@lowers("Loop", dtypes=None, objects=_loop_objection)
def loop(out: Emitter, node: Node) -> None:
    """WHILE carries the step's number, the condition, the state, the captures, and last the limit on steps."""
    graph, body = node.bodies[0], out.nested(f"{node.name}/body")
    body.lower(graph)
    formals, limit, proceed = body.subgraph.inputs, node.input(0), node.input(1)
    initial = [
        out.const(np.zeros(formals[0].shape), np.int64),
        _shaped_like(out, proceed, formals[1]) if proceed else out.const(np.ones(formals[1].shape), np.bool_),
        *map(out.slot, node.inputs[2:]),
        out.slot(limit) if limit else out.const(np.iinfo(np.int64).max, np.int64),
    ]
    formals.append(_twin(initial[-1], "limit"))
    body.subgraph.outputs = [
        body.add("ADD", [formals[0], body.const(1, np.int64)], [_twin(formals[0], "next")], "Add"),
        _shaped_like(body, graph.outputs[0], formals[1]),
        *body.subgraph.outputs[1:],
        *formals[len(graph.inputs) :],
    ]
    finals = [_twin(slot, "final") for slot in formals]
    finals[2 : len(graph.inputs)] = map(out.slot, node.outputs)
    condition = _condition(out, node, formals)
    out.add("WHILE", initial, finals, "While", CondSubgraphIndex=condition, BodySubgraphIndex=body.index)


def _condition(out: Emitter, node: Node, carried: list[Slot]) -> int:
    test = out.nested(f"{node.name}/condition")
    number, proceed, *_, limit = test.subgraph.inputs = [_twin(slot, "tested") for slot in carried]
    early = Slot(f"{node.name}/early", proceed.dtype, number.shape or limit.shape)
    both = Slot(f"{node.name}/proceeds", proceed.dtype, early.shape or proceed.shape)
    test.subgraph.outputs = [test.add("LOGICAL_AND", [test.add("LESS", [number, limit], [early]), proceed], [both])]
    return test.index
