import pytest

from tests.models import older_than
from tests.rewrites.decompositions.spatial import agrees, single


@pytest.mark.parametrize(
    ("shape", "attrs", "length"),
    [("N,8,3,1", "onesided=1", 8), ("2,6,3,2", "inverse=1", 9), ("2,6,3,2", "inverse=0", 4)],
)
def test_dft(shape, attrs, length):
    agrees(single(shape, f"DFT<{attrs}>(x, length, axis)", length=length, axis=1))


@pytest.mark.parametrize("shape", ["2,40,1", "N,W,1"])
def test_stft(shape):
    if shape == "2,40,1" and older_than("ai-edge-litert", "2.4"):
        pytest.skip("its XNNPACK cannot prepare this graph")
    agrees(single(shape, "STFT(x, step, window)", step=2, window=(6,)))
