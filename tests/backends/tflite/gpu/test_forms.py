"""Forms that the accelerator refuses or gets wrong. Each output is one, so that a few files hold them all."""

import numpy as np
import pytest

from tests.models import model

FORMS = {
    "broadcasts": model(
        """g (float[2,3,5] x, float[5] row, float one)
            => (float[2,3,5] a, float[2,3,5] b, float[2,3,5] c, float[2,3,5] d, float[2,3,5] e, float f, bool[5] h) {
            a = Mul(x, plane)  b = Sub(row, plane)  c = Expand(row, sizes)
            positive = Greater(x, one)  d = Where(positive, row, x)
            e = PRelu(x, slopes)  f = Neg(one)  h = Equal(row, row)
        }""",
        plane=(2, 3, 5),
        slopes=(3, 1),
        sizes=[2, 3, 5],
    ),
    "high ranks": model(
        """g (float[2,48] x) => (float[2,48] a, float[2,16] b, float[2,96] c, float[2,48] d) {
            six = Reshape(x, axes)
            moved = Transpose<perm=[0,3,5,1,4,2]>(six)  a = Reshape(moved, rows)
            picked = Gather<axis=3>(six, one)  b = Reshape(picked, rows)
            tiled = Tile(six, repeats)  c = Reshape(tiled, rows)
            summed = CumSum(six, one)  d = Reshape(summed, rows)
        }""",
        axes=[2, 2, 2, 3, 2, 2],
        rows=[2, -1],
        repeats=[1, 1, 2, 1, 1, 1],
        one=1,
    ),
    "indices": model(
        """g (float[3,7] x, int64[2,2] ids)
            => (float[2,2,8] a, float[3,7] b, int64[3] c, int64[3,2] d, int64[2,2] e, int64[2,2] f, float[3,7] h,
                int64[2] s, float[3,7] t) {
            a = Gather(table, ids)  b = Slice(x, back, before, last, back)
            whole = Round(x)  c = ArgMin<axis=1, keepdims=0>(whole)  values, d = TopK(whole, two)
            e = CumSum<reverse=1>(ids, one)  f = Sub(numbers, ids)
            corner = Slice(x, start, square)  h = ScatterElements<reduction="add">(x, ids, corner)
            s = Shape(x)  t = ScatterElements(x, ids, corner)
        }""",
        table=(600, 8),
        numbers=[[5000, 6001], [7, 8]],
        **{"back": [-1], "before": [-8], "last": [1], "two": [2], "one": 1, "start": [0, 0], "square": [2, 2]},
    ),
    "arithmetic": model(
        """g (float[2,4,4] x, float[4,4] m) => (float[2,4,4] a, float[2,4,4] b, float[2,4,4] c, float[2,4,4] d,
            float[2,4,4] e, float[2,4,4] f, uint8[2,4,4] h, float[4,4] s) {
            a = Pow(x, five)  b = LeakyRelu<alpha=2.0>(x)  c = MatMul(x, m)  d = MatMul(w, x)  s = MatMul(m, m)
            e = CumSum<exclusive=1>(x, one)  f = Softmax<axis=0>(x)
            signs = Sign(x)  steps = Cast<to=6>(signs)  many = Mul(steps, far)  h = Cast<to=2>(many)
        }""",
        five=5.0,
        w=(4, 4),
        one=1,
        far=np.int32(300),
    ),
    "spare lanes": model(
        """g (float[2,5,3] x) => (float[2,5,4] a, float[2,5,1] b, float[5,2,4] c, float[2,5,3] d) {
            size = Abs(x)  inverse = Reciprocal(size)  a = MatMul(inverse, w)
            logs = Log(size)  b = ReduceSum(logs, last)
            ratio = Div(x, scales)  turned = Transpose<perm=[1,0,2]>(ratio)  c = MatMul(turned, w)
            low = Sub(x, far)  d = LogSoftmax(low)
        }""",
        w=(3, 4),
        last=[2],
        scales=np.arange(1.0, 16).reshape(5, 3),
        far=15.0,
    ),
    "shared outputs": model(
        """g (float[1,4,5,2] x) => (float[1,4,5,2] a, float[1,4,5,2] b, float[4,5,2] c, float[1,4,5,2] d,
            float[1,4,5,2] e) {
            a = Mul(x, half)  b = MatMul(a, w)  scaled = Mul(b, half)  c = Squeeze(scaled)  d = MatMul(scaled, w)
            e = CumSum(a, first)
        }""",
        half=0.5,
        first=0,
        w=(2, 2),
    ),
    "windows": model(
        """g (float[1,4,5,5] x, float[4,2,1,1] v, float[4] bias)
            => (float[1,4,5,5] a, float[1,4,3,3] b, float[1,8,5,5] c, float[1,4,5,5] d, float[1,4,6,6] e,
                float[1,4,6,6] f) {
            a = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)
            b = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,0,0]>(x)
            c = Conv<group=4>(x, w)  d = Conv<group=2>(x, v, bias)
            spread = ConvTranspose(x, t)  e = Relu(spread)
            f = AveragePool<kernel_shape=[1,2], pads=[0,1,0,0], count_include_pad=1>(spread)
        }""",
        w=(8, 1, 1, 1),
        t=(4, 4, 2, 2),
    ),
}


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", FORMS)
def test_the_gpu_takes_it_whole_and_gets_it_right(on_gpu, name, level):
    result, decibels = on_gpu(FORMS[name], opt_level=level)
    assert result.report["device"]["fallbacks"] == []
    assert decibels > 45
