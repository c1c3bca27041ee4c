"""A graph under construction. Each node is run as it is added, so recipes see real values and bad nodes never stay."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session

_MOST_ELEMENTS = 3000
_MAGNITUDES = (1, 1, 1, 1, 1, 1, 1, 1, 0.1, 10, 1e-4, 300, 0)


class Rejected(Exception):
    """A recipe made something that is not valid, or not worth keeping."""


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray

    @property
    def shape(self):
        return list(self.array.shape)

    @property
    def rank(self):
        return self.array.ndim


def value_info(name, array, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def assemble(nodes, inputs, outputs, initializers, opset):
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in {n.domain for n in nodes} - {""})]
    graph = helper.make_graph(nodes, "fuzzed", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


class Sketch:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.one(11, 13, 13, 17, 17, 18, 18, 20, 21, 23, 24, 26)
        self.nodes, self.inputs, self.constants, self.pool, self.results = [], [], [], [], []
        self._names = 0

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def numbers(self, count, low, high):
        return [self.number(low, high) for _ in range(count)]

    def axis(self, x):
        return self.number(-x.rank, x.rank - 1)

    def axes(self, x):
        chosen = self.rng.permutation(x.rank)[: self.number(1, x.rank)]
        return [int(axis) - x.rank * self.chance(0.3) for axis in chosen]

    def draw(self, shape, dtype=np.float32):
        if np.dtype(dtype).kind == "f":
            values = (self.rng.standard_normal(shape) + self.one(0, 0, 0, 0, 3)) * self.one(*_MAGNITUDES)
            return np.asarray(values, dtype)
        return np.asarray(
            self.rng.integers({"i": -9}.get(np.dtype(dtype).kind, 0), 2 if dtype == np.bool_ else 10, shape), dtype
        )

    def constant(self, values, dtype=None):
        array = np.asarray(values, dtype)
        self.constants.append(self._named("c", array.astype(np.float32) if array.dtype == np.float64 else array))
        return self.constants[-1]

    def input(self, array):
        self.inputs.append(self._named("x", np.asarray(array)))
        return self.inputs[-1]

    def either(self, values, dtype=None):
        """Settings and indices: usually constant, sometimes known only at run time."""
        return (self.input if self.chance(0.25) else self.constant)(np.asarray(values, dtype))

    def weights(self, *shape):
        """Now and then those of an earlier node."""
        alike = [value for value in self.constants if value.shape == list(shape) and value.array.dtype == np.float32]
        return self.one(*alike) if alike and self.chance(0.4) else self.constant(self.draw(shape))

    def pick(self, lowest=0, highest=7, dtype=np.float32):
        """A tensor of a rank in this range: a recent one, an older one, which makes a fork, or a new input."""
        fitting = [v for v in self.pool if lowest <= v.rank <= highest and v.array.dtype == dtype]
        if fitting and self.chance(0.92):
            return fitting[-1] if self.chance(0.7) else self.one(*fitting)
        rank = min(max(self.one(0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5, 6, 7), lowest), highest)
        shape = [self.one(1, 2, 3, 4, 4, 5, 6, 8) if rank < 5 else self.one(1, 2, 2, 3) for _ in range(rank)]
        shape[:1] = [self.one(1, 1, 2, 3)] * (rank > 2) or shape[:1]
        self.pool.append(self.input(self.draw(shape, dtype)))
        return self.pool[-1]

    def operand(self, shape, dtype=np.float32):
        """A tensor of just this shape."""
        fitting = [value for value in self.pool if value.shape == list(shape) and value.array.dtype == dtype]
        if fitting and self.chance(0.7):
            return self.one(*fitting)
        return (self.constant if self.chance(0.6) else self.input)(self.draw(shape, dtype))

    def broadcast(self, x, dtype=None):
        """A tensor that broadcasts to the shape of `x`."""
        shape = x.shape if self.chance(0.4) else [self.one(1, size) for size in x.shape[self.number(0, x.rank) :]]
        return self.operand(shape, dtype or x.array.dtype)

    def add(self, op, *operands, outputs=1, final=False, **attrs):
        """Operands that are not values become constants. No later node reads the outputs of a `final` one."""
        values = [item if item is None or isinstance(item, Value) else self.constant(item) for item in operands]
        results = [self._named("t", None) for _ in range(outputs)]
        domain, _, kind = op.rpartition(".")
        names = [value.name if value else "" for value in values]
        node = helper.make_node(
            kind, names, [r.name for r in results], f"{kind}_{len(self.nodes)}", domain=domain, **attrs
        )
        for result, array in zip(results, self._run(node)):
            if not 0 < array.size <= _MOST_ELEMENTS or array.ndim > 7 or not np.all(np.abs(array.astype(float)) < 1e9):
                raise Rejected
            result.array = array
        self.nodes.append(node)
        self.results += results
        self.pool += [] if final else results
        return results[0] if outputs == 1 else results

    def _run(self, node):
        read = set(reads(node))
        feeds = {value.name: value.array for value in (*self.inputs, *self.results) if value.name in read}
        constants = [numpy_helper.from_array(value.array, value.name) for value in self.constants if value.name in read]
        inputs = [value_info(name, array, array.shape) for name, array in feeds.items()]
        model = assemble(
            [node], inputs, [onnx.ValueInfoProto(name=name) for name in node.output], constants, self.opset
        )
        try:
            inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            results = open_session(model, threads=1, optimize=False).run(None, feeds)
        except (*RUNTIME_ERRORS, onnx.shape_inference.InferenceError):
            raise Rejected from None
        for info, array in zip(inferred.graph.output, results):  # where ONNX and its runtime disagree, nothing is right
            if any(dim.dim_value not in (0, size) for dim, size in zip(info.type.tensor_type.shape.dim, array.shape)):
                raise Rejected
        return results

    def _named(self, prefix, array):
        self._names += 1
        return Value(f"{prefix}{self._names}", array)


def reads(node):
    """The names that a node reads, those in its bodies included."""
    inner = [name for attribute in node.attribute for each in attribute.g.node for name in reads(each)]
    return [*filter(None, node.input), *inner]
