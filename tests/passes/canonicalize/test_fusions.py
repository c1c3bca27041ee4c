import numpy as np
import pytest

from tests.models import model
from tests.passes.harness import check, run_until

IMAGE = "g (float[1,4,6,6] x) => (float[1,4,H,W] y)"
WEIGHTS = {"w": (4, 4, 3, 3), "b": (4,), "c": (4, 1, 1), "gain": np.linspace(1, 2, 4).reshape(4, 1, 1)}
NORM = {"scale": (4,), "mean": (4,), "var": np.linspace(0.5, 2, 4)}


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("t = Conv(x, w)  y = BatchNormalization(t, scale, b, mean, var)", "y = Conv(x, c, c)"),
        ("t = Conv(x, w, b)  u = Mul(c, t)  y = Sub(c, u)", "y = Conv(x, c, c)"),
        ("t = Mul(x, gain)  u = Add(t, c)  y = Conv(u, w, b)", "y = Conv(x, c, c)"),
        # Padding adds zeros after the shift, so only the scale can move.
        ("t = Mul(x, gain)  u = Add(t, c)  y = Conv<pads=[1,1,1,1]>(u, w)", "t0 = Add(x, c) \n y = Conv(t0, c)"),
        ("t = Conv(x, w)  u = Mul(t, c)  y = Add(t, u)", "t0 = Conv(x, c) \n t1 = Mul(t0, c) \n y = Add(t0, t1)"),
    ],
)
def test_affine_ops_fold_into_weights(body, after):
    check("fuse-affine", model(f"{IMAGE} {{ {body} }}", **WEIGHTS, **NORM), after)


def test_a_constant_that_varies_along_the_width_is_no_bias():
    before = model("g (float[1,4,6,6] x) => (float[1,4,4,4] y) { t = Conv(x, w)  y = Add(t, b) }", **WEIGHTS)
    check("fuse-affine", before, "t0 = Conv(x, c) \n y = Add(t0, c)")


def test_batch_norm_folds_into_a_grouped_transposed_convolution():
    body = "t = ConvTranspose<group=2>(x, w)  y = BatchNormalization(t, scale, b, mean, var)"
    check("fuse-affine", model(f"{IMAGE} {{ {body} }}", w=(4, 2, 2, 2), b=(4,), **NORM), "y = ConvTranspose(x, c, c)")


def test_matmul_and_bias_become_one_linear():
    before = model("g (float[2,3,4] x) => (float[2,3,5] y) { t = MatMul(x, w)  y = Add(b, t) }", w=(4, 5), b=(5,))
    check("fuse-affine", before, "y = Linear(x, c, c)")


@pytest.mark.parametrize(
    ("mode", "after"), [("constant", "y = Conv(x, c)"), ("reflect", "t0 = Pad(x, c) \n y = Conv(t0, c)")]
)
def test_only_zero_padding_folds(mode, after):
    body = f't = Pad<mode="{mode}">(x, pads)  y = Conv(t, w)'
    check("fuse-pads", model(f"{IMAGE} {{ {body} }}", pads=[0, 0, 1, 2, 0, 0, 0, 1], **WEIGHTS), after)


def test_shape_arithmetic_folds_around_a_dynamic_batch():
    before = model(
        """g (float[N,3,4] x) => (float[N,12] y) {
            s = Shape<end=1>(x)  sizes = Concat<axis=0>(s, rest)  y = Reshape(x, sizes)
        }""",
        rest=[-1],
    )
    assert check("fold-constants", before, "y = Reshape(x, c)").outputs[0].shape == ("N", 12)


def test_repeated_nodes_merge_and_keep_both_names():
    before = model("g (float[4] x) => (float[4] y) { a = Exp(x)  b = Exp(x)  y = Add(a, b) }")
    graph = check("common-subexpressions", before, "t0 = Exp(x) \n y = Add(t0, t0)")
    assert [origin.name for origin in graph.nodes[0].origins] == ["a", "b"]


def test_a_fused_node_remembers_its_sources():
    body = "t = Conv(x, w)  y = BatchNormalization(t, scale, b, mean, var)"
    graph, _ = run_until("fuse-affine", model(f"{IMAGE} {{ {body} }}", **WEIGHTS, **NORM))
    assert {origin.name for origin in graph.nodes[0].origins} == {"t", "y"}
    assert graph.nodes[0].label == "'t' (Conv)"


def test_a_node_that_only_moves_keeps_its_own_name():
    body = "up = Resize(x, , scales)  y = Conv(up, w)"
    source = model(f"{IMAGE} {{ {body} }}", scales=[1.0, 1.0, 2.0, 2.0], w=(4, 4, 1, 1))
    graph, _ = run_until("convolve-before-upsampling", source)
    assert [(node.op, [o.name for o in node.origins]) for node in graph.nodes] == [("Conv", ["y"]), ("Resize", ["up"])]
