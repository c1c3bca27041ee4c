import numpy as np
import pytest

from qcompiler.analysis.gradients import Tracer
from tests.models import model, samples
from tests.passes.harness import run_until

CONSTANTS = {"w": (4, 4, 3, 3), "dw": (8, 1, 3, 3), "m": (6, 6), "row": (6,), "one": [1], "three": [3], "zero": [0]}
CONSTANTS |= {"repeats": [1, 2, 1, 3], "halves": (6, 2, 3, 2), "each": (4, 1, 3, 3), "each_1": (4, 4, 1, 1)}
CONSTANTS |= {"low": np.float32(-0.5), "high": np.float32(0.7), "four": (4,), "spread": np.float32([1, 0.01, 4, 0.3])}


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<strides=[2,1], pads=[1,0,1,2], dilations=[1,2]>(x, w)",
        "y = Conv<group=4>(x, dw)",
        "y = ConvTranspose<strides=[2,3], pads=[1,0,0,2]>(x, w)",
        "y = ConvTranspose<strides=[2,2], group=2, output_padding=[1,1], pads=[1,1,1,1]>(x, w)",
        "y = DepthToSpace<blocksize=2>(x)",
        's = SpaceToDepth<blocksize=2>(x)  y = DepthToSpace<blocksize=2, mode="CRD">(s)',
        "t = Tile(x, repeats)  s = Sin(t)  c = Cos(s)  y = LogSoftmax<axis=1>(c)",
        "s = Sigmoid(x)  y = Mul(x, s)",
        "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
        "y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)",
        "y = AveragePool<kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1], count_include_pad=1>(x)",
        "y = AveragePool<kernel_shape=[2,3], dilations=[2,1]>(x)",
        "p = GlobalAveragePool(x)  y = Mul(p, x)",
        "t = MatMul(x, m)  s = Softmax(t)  y = MatMul(s, x)",
        "y = LayerNormalization(x, row)",
        "n = BatchNormalization(x, four, four, four, spread)  a = Mish(n)  y = Sum(a, x, n)",
        "y = InstanceNormalization(x, four, spread)",
        "a, b = Split<axis=1, num_outputs=2>(x)  e = Exp(a)  d = Div(b, e)  y = Transpose<perm=[0,2,3,1]>(d)",
        "s = Slice(x, one, three, three)  g = Gather<axis=3>(x, zero)  c = Concat<axis=3>(s, g)  y = Tanh(c)",
    ],
)
def test_gradients_match_finite_differences(body):
    check(body, "1,4,6,6")


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<pads=[1,0,1,2], dilations=[1,2]>(x, w)",
        "y = Conv<group=2>(x, halves)",
        "y = Conv<group=4, strides=[2,1], pads=[1,1,0,1]>(x, each)",
        "c = Conv(x, w)  r = Relu(c)  d = Conv(r, w)  k = Clip(d, low, high)  y = Conv(k, w)",
        "c = Conv(x, each_1)  r = Relu(c)  s = Add(r, c)  y = Conv(s, w)",
    ],
)
def test_so_do_those_of_large_convolutions_on_onnx_runtime(body):
    check(body, "1,4,48,48")


def check(body, shape):
    source = model(f"g (float[{shape}] x) => (float[N,C,H,W] y) {{ {body} }}", **CONSTANTS)
    graph, _ = run_until("legalize", source, target="onnx")
    tracer, (x, y) = Tracer(graph), (*graph.inputs, *graph.outputs)
    point, direction = (sample["x"] for sample in samples(source, 2))
    tracer.weigh_outputs([{"x": point}])
    here, ahead, behind = tracer.each(
        lambda _, values: values, ({"x": point + step * direction} for step in (0, 1e-3, -1e-3))
    )
    gradients = {tensor: np.copy(gradient) for tensor, gradient in tracer.backward(here, 0)}
    measured = np.sum(gradients[y] * (ahead[y] - behind[y])) / 2e-3
    assert np.sum(gradients[x] * direction) == pytest.approx(measured, rel=0.01, abs=1e-3)
