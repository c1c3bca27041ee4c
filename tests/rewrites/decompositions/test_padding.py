import numpy as np
import pytest

from tests.models import build, fidelity, model, samples
from tests.rewrites.decompositions.spatial import agrees, single, stays_integer

MODES = ["constant", "reflect", "edge", "wrap"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", ["1,2,5,6", "N,2,H,W", "2,1,2,2,5,6"])
def test_modes_with_axes_and_crops(mode, shape):
    proto = single(shape, f'Pad<mode="{mode}">(x, pads, value, axes)', pads=[3, -1, 2, 2], value=0.5, axes=[-1, -2])
    agrees(proto)
    stays_integer(proto)


@pytest.mark.parametrize("mode", MODES)
def test_pads_may_be_an_input(mode):
    proto = model(f'g (float[5,6] x, int64[4] p) => (float[?,?] y) {{ y = Pad<mode="{mode}">(x, p) }}')
    feeds = [samples(proto)[0] | {"p": np.array(pads)} for pads in ([1, 0, 2, 3], [-1, 2, 1, -2])]
    assert fidelity(proto, bytes(build(proto, "tflite-fp32").data), feeds) > 90


@pytest.mark.parametrize("shape", ["3,10,7", "3,H,W"])
def test_center_crop_pad(shape):
    agrees(single(shape, "CenterCropPad<axes=[1,2]>(x, size)", size=[7, 10]))
