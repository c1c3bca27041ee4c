"""The op table: what each kernel takes, and the C statement that calls it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qcompiler.backend import Node, OpRule, Precision, Scale, Window, table_of
from qcompiler_c.program import Program, quant_of

Lowering = Callable[[Program, Node], str]
RULES: dict[str, OpRule] = {}
LOWERINGS: dict[str, Lowering] = {}


def kernel(op: str, **row: Any) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        RULES[op] = OpRule(frozenset({Precision.INT8}), dtypes=frozenset({np.dtype(np.float32)}), **row)
        LOWERINGS[op] = lowering
        return lowering

    return register


@kernel("Convert")
def convert(c: Program, node: Node) -> str:
    x, y = node.inputs[0], node.output
    name = "requantize" if x.quant and y.quant else "quantize" if y.quant else "dequantize"
    return c.call(name, x, y, y.typical_size)


@kernel("Reshape", scale=Scale.SAME)
@kernel("Identity", scale=Scale.SAME)
def copy(c: Program, node: Node) -> str:
    return f"memcpy({c.array(node.output)}, {c.array(node.inputs[0])}, {node.output.typical_size});"


@kernel("Relu", scale=Scale.SAME)
def relu(c: Program, node: Node) -> str:
    return c.call("relu", node.inputs[0], node.output, node.output.typical_size)


@kernel("Table")
def table(c: Program, node: Node) -> str:
    """Every elementwise function of one tensor arrives as this: Sigmoid, SiLU, GELU, or a constant factor."""
    x, y = node.inputs[0], node.output
    return c.call("look_up", c.array(x), c.array(y), c.table(table_of(node)), y.typical_size)


@kernel("Add", objects=lambda node: None if node.inputs[0].shape == node.inputs[1].shape else "it cannot broadcast")
def add(c: Program, node: Node) -> str:
    return c.call("add", *node.inputs, node.output, node.output.typical_size)


def _window_objection(node: Node) -> str | None:
    if Window.of(node).rank != 2 or node.attr("ceil_mode") or len(node.outputs) > 1:
        return f"{node.op} is 2-D, with no ceil_mode or indices"
    return None


def _window(node: Node) -> str:
    window, x, y = Window.of(node), node.inputs[0].static_shape, node.output.static_shape
    fields = (*x, *y[1:], *window.kernel, *window.strides, *window.dilations, *window.pads[:2])
    return f"(Window){{{', '.join(map(str, fields))}}}"


@kernel("MaxPool", scale=Scale.SAME, objects=_window_objection)
def max_pool(c: Program, node: Node) -> str:
    return c.call("max_pool", node.inputs[0], node.output, _window(node))


def _layer(c: Program, node: Node) -> str:
    """The weights, the int32 bias, and for each output channel what one step of their sum is worth."""
    x, weights, bias = node.inputs[0], node.inputs[1], node.input(2)
    steps = np.broadcast_to(quant_of(x).scale * quant_of(weights).scale, weights.extent(0))
    return f"(Layer){{{c.array(weights)}, {c.array(bias) if bias else 'NULL'}, {c.table(steps)}}}"


@kernel("Conv", objects=_window_objection)
def conv(c: Program, node: Node) -> str:
    return c.call("conv", node.inputs[0], node.output, _layer(c, node), _window(node), node.attr("group"))


@kernel("Linear")
def linear(c: Program, node: Node) -> str:
    x, (width, depth) = node.inputs[0], node.inputs[1].static_shape
    return c.call("linear", x, node.output, _layer(c, node), x.typical_size // depth, depth, width)
