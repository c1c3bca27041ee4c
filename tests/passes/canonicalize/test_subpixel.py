from tests.models import build, fidelity, fused_ops, model


def test_a_transposed_convolution_runs_in_integers():
    body = "u = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w, b) y = Relu(u)"
    proto = model(f"g (float[1,4,5,6] x) => (float[1,3,10,12] y) {{ {body} }}", w=(4, 3, 4, 4), b=(3,))
    data = bytes(build(proto, "onnx-qdq").data)
    assert [op for op in fused_ops(data) if "Conv" in op] == ["QLinearConv"]
    assert fidelity(proto, data) > 28
