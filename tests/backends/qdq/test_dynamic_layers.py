"""Layers with integer weights and float activations, on ONNX Runtime."""

import numpy as np
import pytest

from qcompiler.backends.qdq.reader import read
from tests.models import build, fused_ops, model, run_onnx, samples, worst_sqnr

NORMS = " ".join(f"n{i + 1} = LayerNormalization(n{i}, ones)" for i in range(4))


def block(activation):
    """Enough norms to be taken for a transformer, beside two layers that read rows of any loudness."""
    return model(
        f"""g (float[1,T,32] n0) => (float[1,T,32] y, float[1,T,32] n4) {{
            {NORMS}  a = MatMul(n0, up)  g = {activation}(a)  d = MatMul(g, down)  y = Add(d, bias)
        }}""",
        ones=np.ones(32),
        up=(32, 64),
        down=(64, 32),
        bias=np.zeros(32) + 1e-6,
    )


@pytest.mark.parametrize("target", ["onnx-qdq", "onnx-qdq-arm"])
@pytest.mark.parametrize("activation", ["Gelu", "Relu", "Tanh"])
def test_each_row_is_scaled_for_the_integer_kernel(activation, target):
    source = block(activation)
    data = build(source, target, calibration=samples(source, 16, T=12)).data
    assert fused_ops(data).count("MatMulIntegerToFloat") == 2
    loudness = np.array([0, 0.3, 1, 300], np.float32)[:, None]
    feeds = [{"n0": sample["n0"] * loudness} for sample in samples(source, 8, seed=2, T=4)]
    expected, actual = run_onnx(source, feeds), run_onnx(data, feeds, fuse=target == "onnx-qdq")
    for row in (1, 2):
        assert worst_sqnr(*([{"y": each["y"][:, row]} for each in side] for side in (expected, actual))) > 28
    assert np.allclose(actual[0]["y"][:, 0], expected[0]["y"][:, 0], atol=0.02)


def test_weights_that_multiply_in_float_are_folded_as_the_file_loads(tmp_path):
    source = model(
        """g (float[1,8,6,6] x) => (float[1,16] y) {
            c = Conv(x, w, b)  t = ConvTranspose(c, u)  f = Flatten(t)  y = Gemm<transB=1>(f, dense, b)
        }""",
        w=(16, 8, 3, 3),
        u=(16, 4, 2, 2),
        b=(16,),
        dense=(16, 100),
    )
    result = build(source, "onnx-qdq", calibration=None, opt_level=1)
    assert not {"Cast", "DequantizeLinear", "MatMulNBits"} & set(fused_ops(result.data))
    assert worst_sqnr(run_onnx(source, feeds := samples(source, 4)), run_onnx(result.data, feeds)) > 30
    result.save(tmp_path / "m.onnx")
    layers = [node.inputs[1] for node in read(tmp_path / "m.onnx").nodes if node.weighted]
    assert [(each.dtype, each.quant.scale.size) for each in layers] == [("int8", 16), ("int8", 4), ("int8", 16)]
