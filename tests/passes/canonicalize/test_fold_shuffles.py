import pytest

from tests.models import model
from tests.passes.harness import check


def test_joined_strided_slices_become_one_op():
    slices = " ".join(f"{name} = Slice(x, at_{name}, ends, axes, steps)" for name in "abcd")
    text = f"g (float[1,3,8,6] x) => (float[1,5,4,3] y) {{ {slices} j = Concat<axis=1>(a, b, c, d) y = Conv(j, w) }}"
    starts = {"at_a": [0, 0], "at_b": [1, 0], "at_c": [0, 1], "at_d": [1, 1]}
    proto = model(text, w=(5, 12, 1, 1), ends=[99, 99], axes=[2, 3], steps=[2, 2], **starts)
    check("fold-shuffles", proto, "t0 = SpaceToDepth(x)\ny = Conv(t0, c)")


def test_a_channel_shuffle_goes():
    body = "a = Reshape(x, split) b = Transpose<perm=[0,2,1,3,4]>(a) c = Reshape(b, merged) y = Conv(c, w)"
    text = f"g (float[1,6,4,5] x) => (float[1,3,4,5] y) {{ {body} }}"
    check("fold-shuffles", model(text, w=(3, 6, 1, 1), split=[1, 2, 3, 4, 5], merged=[1, 6, 4, 5]), "y = Conv(x, c)")


@pytest.mark.parametrize(
    "shuffle",
    [
        'y = DepthToSpace<blocksize=2, mode="CRD">(c)',
        "a = Reshape(c, split) t = Transpose<perm=[0,1,4,2,5,3]>(a) y = Reshape(t, merged)",
    ],
)
def test_a_pixel_shuffle_takes_the_native_order(shuffle):
    text = f"g (float[1,2,4,5] x) => (float[1,3,8,10] y) {{ c = Conv(x, w, b) {shuffle} }}"
    proto = model(text, w=(12, 2, 1, 1), b=(12,), split=[1, 3, 2, 2, 4, 5], merged=[1, 3, 8, 10])
    graph = check("fold-shuffles", proto, "t0 = Conv(x, c, c)\ny = DepthToSpace(t0)")
    assert graph.nodes[-1].attr("mode") == "DCR"
