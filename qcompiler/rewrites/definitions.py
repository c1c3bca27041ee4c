"""Ops that a target keeps whole though ONNX Runtime has no kernel for them.

Such a node's `_definition` mark writes it out in float ops. Shapes are inferred from those, and they are what
calibration and the simulation run, with nothing rounded between them.
"""

from contextlib import suppress
from dataclasses import dataclass

from qcompiler.ir import Builder, Graph, Node, Replacement, Tensor, ops, rewrite, schemas
from qcompiler.ir.inference import infer
from qcompiler.ir.names import Names
from qcompiler.ir.portability import expressible
from qcompiler.ir.rewriting import Rule
from qcompiler.rewrites.decompositions.families import DECOMPOSITIONS
from qcompiler.rewrites.decompositions.function_bodies import expand_function
from qcompiler.support.errors import Unsupported

_APPLIED_OUTSIDE = ("_channels_last", "_clamp", "_definition")


@dataclass(frozen=True)
class Definition:
    rule: Rule

    def __call__(self, node: Node) -> Graph:
        """What the node computes on operands of their present shapes. It has an input for each that is given."""
        body = Graph(Names(), Names())
        formals = [_formal(body, tensor) if tensor.name else None for tensor in node.inputs]
        body.inputs = [formal for formal in formals if formal]
        b, last = Builder(body), node.marks.get("_channels_last")
        if last:
            formals[0] = b.move_axis(body.inputs[0], -1, 1)
        plain = node.like(node.name, formals, [Tensor(body.tensor_names.fresh(t.name)) for t in node.outputs])
        plain.attrs = {key: value for key, value in node.attrs.items() if key not in _APPLIED_OUTSIDE}
        infer(plain)
        for tensor in plain.outputs:  # so that the rule computes them all
            tensor.exported = True
        replacement = self.rule(b, plain)
        plain.detach()
        given = [replacement] if isinstance(replacement, Tensor) else replacement or ()
        results = [tensor for tensor in given[: len(node.outputs)] if tensor]
        if len(results) != len(node.outputs):
            raise Unsupported(f"the definition of {node.op} gives {len(results)} of its {len(node.outputs)} outputs")
        if last:
            results[0] = b.move_axis(results[0], 1, -1)
        body.nodes = b.nodes
        body.set_outputs(results)
        rewrite(body, _toward_kernels, revisit=True)
        return body


def _formal(body: Graph, tensor: Tensor) -> Tensor:
    formal = Tensor(body.tensor_names.fresh(tensor.name), tensor.dtype, tensor.shape)
    formal.value, quant = tensor.value, tensor.quant
    if quant and tensor.value is not None:
        formal.value = quant.dequantize(
            quant.quantize(tensor.value) if tensor.value.dtype.kind == "f" else tensor.value
        )
    return formal


def runs(node: Node) -> bool:
    """Whether the node exports as something that ONNX Runtime runs."""
    return node.op in ops.OWN or "_definition" in node.marks or expressible(node, schemas.OPSET)


def _toward_kernels(b: Builder, node: Node) -> Replacement:
    return None if runs(node) else decomposed(b, node)


def decomposed(b: Builder, node: Node) -> Replacement:
    """The definition of an op that the compiler knows: the first shared decomposition that applies."""
    for decompose in (*DECOMPOSITIONS.get(node.op, ()), expand_function):
        kept = len(b.nodes)
        with suppress(Unsupported):
            if (replacement := decompose(b, node)) is not None:
                return replacement
        while len(b.nodes) > kept:
            b.nodes.pop().detach()
    return None


def define(node: Node, definition: Definition) -> None:
    """Give the node a definition, and its outputs the shapes that follow. If it does not apply, that is a `fault`."""
    node.marks["_definition"] = definition
    infer(node)


def write_out(b: Builder, node: Node) -> Replacement:
    """Replace a node by its definition."""
    if "_definition" not in node.marks:
        return None
    body = node.marks["_definition"](node)
    for inner in body.nodes:
        inner.origins = tuple(origin for origin in inner.origins if origin in node.origins)
    first, results = len(b.nodes), b.inline(body, [tensor for tensor in node.inputs if tensor.name])
    for part in b.nodes[first:]:
        part.precision, part.reason, part.fallback = node.precision, node.reason, node.fallback
    return results
