from tests.models import build, codes, fidelity, model


def test_one_dimensional_convolutions_follow_each_other_directly():
    body = "a = Conv<pads=[1,1]>(x, w) r = Relu(a) y = Conv<pads=[1,1]>(r, w)"
    proto = model(f"g (float[1,4,9] x) => (float[1,4,9] y) {{ {body} }}", w=(4, 4, 3))
    data = bytes(build(proto, "tflite-fp32").data)
    assert "CONV_2D CONV_2D" in " ".join(codes(data))
    assert fidelity(proto, data) > 90
