import numpy as np

from tests.models import model
from tests.passes.harness import check


def test_the_convolution_runs_on_the_small_image():
    text = 'g (float[1,4,3,3] x) => (float[1,2,6,6] y) { u = Resize<mode="linear">(x, "", s) y = Conv(u, w, b) }'
    proto = model(text, s=np.array([1.0, 1, 2, 2]), w=(2, 4, 1, 1), b=(2,))
    check("convolve-before-upsampling", proto, "t0 = Conv(x, c, c)\ny = Resize(t0, _, c)")


def test_a_spread_pixel_is_convolved_once():
    body = 'u = Resize(p, "", "", s) j = Concat<axis=1>(u, x) y = Conv(j, w, b)'
    text = f"g (float[1,4,5,5] x, float[1,3,1,1] p) => (float[1,2,5,5] y) {{ {body} }}"
    proto = model(text, s=[1, 3, 5, 5], w=(2, 7, 1, 1), b=(2,))
    check("convolve-before-upsampling", proto, "t0 = Conv(x, c, c)\nt1 = Conv(p, c)\ny = Add(t0, t1)")
