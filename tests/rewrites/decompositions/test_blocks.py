import pytest

from tests.rewrites.decompositions.spatial import agrees, single, stays_integer


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ("1,8,3,4", "DepthToSpace<blocksize=2>"),
        ("N,8,H,W", 'DepthToSpace<blocksize=2, mode="CRD">'),
        ("N,3,4,6", "SpaceToDepth<blocksize=2>"),
    ],
)
def test_blocks(shape, call):
    agrees(single(shape, f"{call}(x)"))
    stays_integer(single(shape, f"{call}(x)"))
