"""Writing an operator as others that give the same codes, for a device that lacks it or gets it wrong."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qcompiler.backend import Graph, Quant
from qcompiler.backends.tflite.aliasing import protect_shared_memory
from qcompiler.backends.tflite.emit import emitter
from qcompiler.backends.tflite.ops.weighted import PADDINGS
from qcompiler.backends.tflite.program import Operator, Slot, Subgraph
from qcompiler.backends.tflite.versions import operand


class Speller:
    """Collects the operators that stand in for one. All shapes are static."""

    def __init__(self, original: Operator, numbers: Iterator[int]) -> None:
        self.operators: list[Operator] = []
        self._original, self._numbers = original, numbers

    def like(self, slot: Slot, **changes: Any) -> Slot:
        """A new tensor, with this one's type, scale and shape unless `changes` say otherwise."""
        name = f"{self._original.outputs[0].name}/step_{next(self._numbers)}"
        return replace(replace(slot, name=name, data=None, alias=""), **changes)

    def const(self, value: ArrayLike, dtype: DTypeLike = np.int32, quant: Quant | None = None) -> Slot:
        array = np.asarray(value, dtype)
        return self.like(Slot("", array.dtype, array.shape, quant=quant), data=array)

    def add(self, code: str, inputs: Iterable[Slot | None], result: Slot, table: str = "", **options: Any) -> Slot:
        kind = table and f"{table}Options"
        self.operators.append(Operator(code, list(inputs), [result], kind, options, self._original.label))
        return result

    def again(self, inputs: Iterable[Slot | None], result: Slot, **options: Any) -> Slot:
        """The original operator on other tensors, with some options changed."""
        changed = self._original.options | options
        self.operators.append(replace(self._original, inputs=list(inputs), outputs=[result], options=changed))
        return result

    def reshape(self, x: Slot, shape: Sequence[int]) -> Slot:
        if x.shape == tuple(shape):
            return x
        return self.add("RESHAPE", [x, self.const(shape)], self.like(x, shape=tuple(shape)))

    def transpose(self, x: Slot, perm: Sequence[int]) -> Slot:
        shape = tuple(x.shape[axis] for axis in perm)
        return self.add("TRANSPOSE", [x, self.const(perm)], self.like(x, shape=shape), "Transpose")


# It returns the result of the last operator that it adds, or None to leave the operator as it is.
Respelling = Callable[[Speller, Operator], Slot | None]


def lower_respelled(graph: Graph, respellings: Mapping[str, Respelling]) -> list[Subgraph]:
    """`respellings` are by operator. Those that they add are offered to them in turn."""
    numbers = count()

    def spelled(operator: Operator) -> list[Operator]:
        out, respell = Speller(operator, numbers), respellings.get(operator.code)
        if respell is None or respell(out, operator) is None:
            return [operator]
        out.operators[-1].outputs = operator.outputs
        return [each for added in out.operators for each in spelled(added)]

    program = emitter()
    program.lower(graph)
    for subgraph in program.subgraphs:
        subgraph.operators = [each for operator in subgraph.operators for each in spelled(operator)]
        _merge_reshapes(subgraph)
        protect_shared_memory(subgraph)
    return program.subgraphs


def _merge_reshapes(subgraph: Subgraph) -> None:
    """A chain of them becomes one, or none where it ends in the shape that it began with."""
    sources: dict[Slot | None, Slot] = {}
    for operator in subgraph.operators:
        for position, slot in enumerate(operator.inputs):
            if slot and slot in sources and (operator.code == "RESHAPE" or sources[slot].shape == slot.shape):
                operator.inputs[position] = sources[slot]
        if operator.code == "RESHAPE":
            sources[operator.outputs[0]] = operand(operator)
    read = {*subgraph.outputs, *(slot for operator in subgraph.operators for slot in operator.inputs)}
    subgraph.operators = [op for op in subgraph.operators if op.code != "RESHAPE" or op.outputs[0] in read]


def dense_plainly(out: Speller, dense: Operator) -> Slot | None:
    """The one form of FULLY_CONNECTED that every device gets right: on a matrix, with one scale and a bias.

    With a scale for each channel it becomes a 1x1 convolution, which has taken those from the start.
    """
    x, weights, bias, y = operand(dense), operand(dense, 1), dense.inputs[2], dense.outputs[0]
    rows, (width, depth) = math.prod(x.shape[:-1]), weights.shape
    if bias is None and x.quant and weights.quant:
        dtype = np.int64 if x.dtype == np.int16 else np.int32
        steps = Quant.of(x.quant.scale * weights.quant.scale, 0, dtype, weights.quant.axis)
        bias = out.const(np.zeros(width), dtype, steps)
    if weights.quant and weights.quant.axis is not None:
        assert weights.data is not None
        kernel = replace(weights, shape=(width, 1, 1, depth), data=weights.data.reshape(width, 1, 1, depth))
        image = out.reshape(x, (1, 1, rows, depth))
        options = dict.fromkeys(("StrideH", "StrideW", "DilationHFactor", "DilationWFactor"), 1)
        options |= {"Padding": PADDINGS["VALID"], "FusedActivationFunction": dense.options["FusedActivationFunction"]}
        product = out.add("CONV_2D", [image, kernel, bias], out.like(y, shape=(1, 1, rows, width)), "Conv2D", **options)
        return out.reshape(product, y.shape)
    if len(y.shape) == 2 and bias is dense.inputs[2]:
        return None
    matrix = out.reshape(x, (rows, depth))
    return out.reshape(out.again([matrix, weights, bias], out.like(y, shape=(rows, width)), KeepNumDims=False), y.shape)


def folded_blocks(out: Speller, x: Slot, tall: int, wide: int) -> Slot:
    """Each block of pixels of an NHWC image as one pixel, with its channels in order of row, column and channel."""
    batch, height, width, channels = x.shape
    if tall > 1:
        x = out.transpose(out.reshape(x, (batch * height // tall, tall, width // wide, wide * channels)), (0, 2, 1, 3))
    return out.reshape(x, (batch, height // tall, width // wide, tall * wide * channels))


def _space_to_depth(out: Speller, operator: Operator) -> Slot | None:
    block = operator.options["BlockSize"]
    return folded_blocks(out, operand(operator), block, block) if block > 1 else None


def _depth_to_space(out: Speller, operator: Operator) -> Slot:
    x, block = operand(operator), operator.options["BlockSize"]
    batch, height, width, channels = x.shape
    rows = out.transpose(out.reshape(x, (batch * height, width, block, channels // block)), (0, 2, 1, 3))
    return out.reshape(rows, operator.outputs[0].shape)


BLOCKS_BY_TRANSPOSE: Mapping[str, Respelling] = {"DEPTH_TO_SPACE": _depth_to_space, "SPACE_TO_DEPTH": _space_to_depth}
