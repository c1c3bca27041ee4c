import ml_dtypes
import numpy as np
import pytest

from tests.operators import Const, case, ints, reals


def codes(*shape, dtype=np.uint8):
    return ints(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype)


@pytest.mark.parametrize(
    "node",
    [
        case("QuantizeLinear", np.array([0.5, 1.5, -2.5, 900], np.float32), 1.0, np.int8(3)),
        case("QuantizeLinear", reals(2, 3, 4), [0.1, 0.02, 0.5], Const(codes(3))),
        case("QuantizeLinear", reals(2, 5), Const(reals(2, 3, low=0.01, high=0.1)), block_size=2, output_dtype=5),
        case("DequantizeLinear", codes(2, 3), [0.1, 0.02], Const(codes(2)), axis=0),
        case("DequantizeLinear", codes(4), np.array(0.5, np.float32)),
        case("DequantizeLinear", Const(ints(2, 4, low=-8, high=7).astype(ml_dtypes.int4)), reals(2, 2), block_size=2),
        case("DynamicQuantizeLinear", reals(3, 4), outputs=3),
        case("MatMulInteger", codes(2, 3, 40), Const(codes(40, 5, dtype=np.int8) // 2), np.uint8(9)),
        case("ConvInteger", codes(1, 2, 4, 4), Const(codes(3, 2, 3, 3)), np.uint8(7), np.uint8(99), pads=[1] * 4),
    ],
)
def test_tflite_computes_it_by_arithmetic(node):
    node.check()
