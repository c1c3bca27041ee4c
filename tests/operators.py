"""Models of one node, and checking that a target computes what ONNX says they do."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import qcompiler
from qcompiler.ir.schemas import OPSET
from tests.models import KERNELS, run, run_onnx

_RNG = np.random.default_rng(7)


@dataclass
class Const:
    """An operand that is an initializer. Lists and numbers are constants too; arrays are inputs."""

    value: np.ndarray


def reals(*shape, low=-3.0, high=3.0):
    return np.asarray(_RNG.uniform(low, high, shape), np.float32)


def ints(*shape, low=-9, high=9, dtype=np.int64):
    return np.asarray(_RNG.integers(low, high, shape, endpoint=True), dtype)


def bools(*shape):
    return np.asarray(_RNG.random(shape) < 0.5)


@dataclass
class Case:
    op: str
    operands: tuple
    attrs: dict
    outputs: int
    opset: int

    @property
    def feeds(self):
        return {f"x{i}": value for i, value in enumerate(self.operands) if isinstance(value, np.ndarray)}

    def model(self, dynamic=False):
        """With `dynamic`, the first operand's sizes are symbolic."""
        names = ["" if value is None else f"x{i}" for i, value in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        domain, _, op = self.op.rpartition(".")
        node = helper.make_node(op, names, results, "node", domain=domain, **self.attrs)
        graph = helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=name) for name in results])
        for name, value in zip(names, self.operands):
            if isinstance(value, np.ndarray):
                shape = [f"size{i}" for i in range(value.ndim)] if dynamic and name == "x0" else value.shape
                kind = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(name, kind, shape))
            elif name:
                array = np.asarray(value.value if isinstance(value, Const) else value)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        imports = [helper.make_opsetid("", self.opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def expected(self):
        if self.opset <= OPSET:
            return run_onnx(self.model(), [self.feeds], fuse=False)[0]
        with np.errstate(all="ignore"):
            return {
                f"y{i}": np.asarray(y) for i, y in enumerate(ReferenceEvaluator(self.model()).run(None, self.feeds))
            }

    def check(self, target="tflite-fp32", dynamic=False, **options):
        """Compile it, and compare every kind of kernel with ONNX Runtime or, past its opsets, ONNX's reference."""
        proto, expected = self.model(dynamic), self.expected()
        finite = {name: np.asarray(np.nan_to_num(value), value.dtype) for name, value in self.feeds.items()}
        data = qcompiler.compile(proto, target=target, calibration=[finite], no_verify=True, **options).data
        for kernels in KERNELS if target.startswith("tflite") else ["onnx"]:
            for name, actual in run(data, [self.feeds], kernels)[0].items():
                assert (actual.dtype, actual.shape) == (expected[name].dtype, expected[name].shape)
                if actual.dtype.kind == "f":
                    np.testing.assert_allclose(actual, expected[name], 1e-4, 1e-5)
                else:
                    np.testing.assert_array_equal(actual, expected[name])
        return data


def case(op, *operands, outputs=1, opset=OPSET, **attrs):
    defined = opset <= onnx.defs.onnx_opset_version() and onnx.defs.has(op, opset) == onnx.defs.has(op)
    marks = pytest.mark.skipif(not defined, reason="it is newer than the installed onnx or ONNX Runtime")
    return pytest.param(Case(op, operands, attrs, outputs, opset), id=op, marks=marks)
