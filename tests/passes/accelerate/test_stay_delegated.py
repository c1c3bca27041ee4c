import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.models import build, codes, fidelity, model
from tests.passes.comparing import with_and_without


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8"])
@pytest.mark.parametrize(
    ("body", "least_db"),
    [
        ("r = Relu(c) m = Concat<axis=2>(r, c)", 120),
        ("m = Concat<axis=2>(c, c, c, c, c, c, c)", 120),
        ('m = Resize(c, "", scales)', 120),
        ("m = AveragePool<kernel_shape=[3,3], strides=[2,2]>(c)", 35),
        ("m = AveragePool<kernel_shape=[7,7]>(c)", 25),
        ("m = HardSwish(c)", 35),
    ],
)
def test_the_model_is_one_partition(body, least_db, target):
    text = f"g (float[1,4,7,7] x) => (float[1,4,?,?] y) {{ c = Conv(x, w) {body} y = Conv(m, w) }}"
    proto = model(text, w=(4, 4, 1, 1), scales=np.array([1.0, 1, 3, 2]))
    data, decibels = with_and_without("stay-delegated", proto, target)
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    assert [op["op_name"] for op in interpreter._get_ops_details()].count("DELEGATE") == 1
    assert decibels >= least_db


def test_a_resize_that_stays_in_float_does_not_split_the_model():
    text = 'g (float[1,4,7,7] x) => (float[1,4,21,14] y) { c = Conv(x, w)  m = Resize(c, "", scales)  y = Conv(m, w) }'
    proto = model(text, w=(4, 4, 1, 1), scales=np.array([1.0, 1, 3, 2]))
    data = build(proto, keep_float=["*"]).data
    assert "RESIZE_NEAREST_NEIGHBOR" not in codes(data) and fidelity(proto, data) > 100
