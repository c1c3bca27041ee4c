import numpy as np
import onnx
import pytest

import qcompiler
from qcompiler.ir.schemas import OPSET
from tests.operators import Const, bools, case, ints, reals

X = reals(2, 4, 5)
SAME_AT_17 = [
    case("Gelu", X),
    case("Gelu", X, approximate="tanh"),
    case("Mish", X),
    case("HardSwish", X),
    case("LayerNormalization", X, Const(reals(5))),
    case("RMSNormalization", X, Const(reals(5))),
    case("ReduceMean", X, [-1], keepdims=0),
    case("ReduceL2", X, noop_with_empty_axes=1),
    case("ReduceMax", bools(2, 3), [0]),
    case("Split", X, axis=2, num_outputs=2, outputs=2),
    case("Shape", X, start=1),
    case("Flatten", X),
    case("Trilu", X),
    case("Add", ints(3, dtype=np.int8), ints(3, dtype=np.int8)),
    case("Cast", X, to=6, saturate=1),
    case("Mod", X, 0.7, opset=28),
    case("GatherND", X, ints(3, 2, low=0, high=1, dtype=np.int32), opset=29),
]
NEWER = [
    case("BitwiseXor", ints(3), ints(3)),
    case("Pad", X, [0, 0, 2, 0, 0, 1], mode="wrap"),
    case("ScatterElements", X, ints(2, 4, 5, low=0, high=1), X, reduction="max"),
]


def opset_of(data):
    onnx.checker.check_model(data, full_check=True)
    return onnx.load_from_string(data).opset_import[0].version


@pytest.mark.parametrize("asked", [None, 13, OPSET])
@pytest.mark.parametrize("node", SAME_AT_17)
def test_the_opset_is_17_or_as_asked(node, asked):
    assert opset_of(node.check("onnx", dynamic=node.op in ("Split", "Shape", "Flatten"), opset=asked)) == (asked or 17)


@pytest.mark.parametrize(("node", "needed"), [(param.values[0], n) for param, n in zip(NEWER, (18, 19, 18))])
def test_the_opset_rises_only_as_far_as_needed(node, needed):
    assert opset_of(node.check("onnx")) == needed


@pytest.mark.parametrize("node", NEWER[1:])
def test_a_newer_attribute_value_is_decomposed_for_an_older_opset(node):
    assert opset_of(node.check("onnx", opset=16)) == 16


def test_what_an_opset_cannot_hold_is_refused_by_name():
    with pytest.raises(qcompiler.CompileError, match=r"'node' \(BitwiseXor\).*at opset 13"):
        NEWER[0].values[0].check("onnx", opset=13)
