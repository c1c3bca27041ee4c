import pytest

from tests.models import build, fidelity, fused_ops, model, run_onnx, samples, worst_sqnr

LAYERS = {
    "Conv": "kept = Conv(a, w, b)",
    "Conv and Relu": "kept = Conv(a, w, b)",
    "Conv after a Transpose": "t = Transpose<perm=[0,1,3,2]>(a)  kept = Conv(t, w, b)",
    "ConvTranspose": "kept = ConvTranspose(a, w, b)",
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_that_is_kept_in_float_runs_in_float(layer):
    last = "r = Relu(kept)  y = Conv(r, w)" if "Relu" in layer else "y = Conv(kept, w)"
    source = model(
        f"g (float[1,8,6,6] x) => (float[1,8,6,6] y) {{ a = Conv(x, w)  {LAYERS[layer]}  {last} }}",
        w=(8, 8, 1, 1),
        b=(8,),
    )
    data, feeds = build(source, "onnx-qdq", opt_level=0, keep_float="kept").data, samples(source, 4)
    assert fused_ops(data).count("QLinearConv") == 2
    assert worst_sqnr(run_onnx(data, feeds, fuse=False), run_onnx(data, feeds)) > 50
    assert fidelity(source, data) > 25


def test_a_matrix_product_that_is_kept_in_float_runs_in_float():
    source = model(
        "g (float[4,8] x) => (float[4,8] y) { a = MatMul(x, w)  kept = Gemm(a, w, b)  y = MatMul(kept, w) }",
        w=(8, 8),
        b=(8,),
    )
    assert fused_ops(build(source, "onnx-qdq", opt_level=0, keep_float="kept").data).count("Gemm") == 1
