import numpy as np
import pytest

from tests.models import build, model, run, run_onnx, samples

CELLS = np.float32([(x + 0.5, stride) for stride in (8, 16, 32) for x in range(320 // stride)]).T
TAILS = {
    "corners to centres": """
        near = Sub(anchors, left)  far = Add(anchors, right)  twice = Add(near, far)  centre = Div(twice, two)
        size = Sub(far, near)  cells = Concat <axis = 1> (centre, size)  y = Mul(cells, strides)""",
    "offsets from a grid": """
        cell = Add(left, anchors)  centre = Mul(cell, strides)  size = Mul(right, strides)
        y = Concat <axis = 1> (centre, size)""",
}


@pytest.mark.parametrize("tail", TAILS)
def test_boxes_lose_fewer_pixels_and_the_float_function_stays(tail):
    proto = model(
        f"""g (float[1, 4, 70] x) => (float[1, 2, 70] y) {{
            a = Conv(x, w)  left = Sigmoid(a)  b = Conv(x, v)  right = Sigmoid(b)  {TAILS[tail]}
        }}""",
        w=(1, 4, 1),
        v=(1, 4, 1),
        anchors=CELLS[None, :1],
        strides=CELLS[1:],
        two=np.float32(2),
    )
    feeds = samples(proto, 8, seed=2)

    def error(**options):
        pairs = zip(run_onnx(proto, feeds), run(build(proto, **options).data, feeds))
        return np.mean([np.square(wanted["y"] - actual["y"]).mean() for wanted, actual in pairs])

    assert error(target="onnx") < 1e-8
    assert error(keep_int8="*") < error(keep_int8="*", disable_pass="simplify-decoders") / 2
