"""Small models that exercise one op."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from qcompiler.ir import Array
from qcompiler.support.text import counted

_SAMPLES = 8


@dataclass(frozen=True)
class Case:
    """A model, and the inputs that it is calibrated and run on."""

    model: onnx.ModelProto
    samples: Sequence[dict[str, Array]]


@dataclass(frozen=True)
class Input:
    """An operand that is fed at run time, with values drawn evenly from `low` up to `high`."""

    shape: tuple[int, ...]
    low: float = -2.0
    high: float = 2.0
    dtype: DTypeLike = np.float32

    def draw(self, rng: np.random.Generator) -> Array:
        values = rng.uniform(self.low, self.high, self.shape)
        return np.asarray(values > 0 if np.dtype(self.dtype) == bool else values).astype(self.dtype)


def weights(*shape: int) -> Array:
    """Seeded weights, scaled so that a layer's output is about as large as its input."""
    return (np.random.default_rng(0).standard_normal(shape) / math.sqrt(math.prod(shape[1:]))).astype(np.float32)


def case(op: str, *operands: Input | ArrayLike | None, outputs: int = 1, opset: int = 21, **attrs: Any) -> Case:
    """One node. An operand is an Input, a constant (Python floats become float32), or None if it is left out."""
    names = ["" if operand is None else f"x{position}" for position, operand in enumerate(operands)]
    node = helper.make_node(op, names, [f"y{position}" for position in range(outputs)], op, **attrs)
    graph = helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=name) for name in node.output])
    fed = {name: operand for name, operand in zip(names, operands) if isinstance(operand, Input)}
    for name, operand in zip(names, operands):
        if isinstance(operand, Input):
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype))
            graph.input.append(helper.make_tensor_value_info(name, kind, operand.shape))
        elif operand is not None:
            value = np.asarray(operand)
            value = value.astype(np.float32) if value.dtype == np.float64 else value
            graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    rng = np.random.default_rng(1)
    samples = [{name: operand.draw(rng) for name, operand in fed.items()} for _ in range(_SAMPLES)]
    return Case(onnx.shape_inference.infer_shapes(model), samples)


def amplified(case: Case, gain: float) -> Case:
    """With its first float input multiplied."""
    names = [name for name, value in case.samples[0].items() if value.dtype.kind == "f"][:1]
    return Case(case.model, [each | {name: np.asarray(gain * each[name]) for name in names} for each in case.samples])


def describe(case: Case) -> str:
    """Its first node, as in `Conv(float32[1, 4, 6, 6], const[6, 4, 3, 3], strides=[2, 2])`."""
    graph = case.model.graph
    node = graph.node[0]
    operands = {name: f"{value.dtype}{list(value.shape)}" for name, value in case.samples[0].items()}
    operands |= {constant.name: f"const{list(constant.dims)}" for constant in graph.initializer}
    attrs = [f"{each.name}={helper.get_attribute_value(each)!r}" for each in node.attribute if not each.HasField("g")]
    others = f" and {counted(len(graph.node) - 1, 'more node')}" if len(graph.node) > 1 else ""
    return f"{node.op_type}({', '.join([*(operands.get(name, 'None') for name in node.input), *attrs])}){others}"
