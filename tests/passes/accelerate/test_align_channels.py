import numpy as np
import onnx
import pytest

from tests.models import build, fused_ops, model, run, samples
from tests.passes.comparing import onnx_weight_shapes


@pytest.mark.parametrize("weights", ["per-channel", "per-tensor"])
def test_padded_channels_change_no_output(weights):
    source = model(
        "g (float[N,3,12,12] x) => (float[N,5,8,8] y) { c = Conv(x, first, b)  r = Relu(c)  y = Conv(r, last) }",
        first=(16, 3, 3, 3),
        b=(16,),
        last=(5, 16, 3, 3),
    )
    plain, aligned = (build(source, "onnx-qdq", weights=weights, disable_pass=p).data for p in (["align-channels"], []))
    shapes = onnx_weight_shapes(aligned)
    assert shapes == [(16, 4, 3, 3), (8, 16, 3, 3)] and fused_ops(aligned).count("QLinearConv") == 2
    feeds = samples(source, 2)
    assert np.array_equal(*([result["y"] for result in run(data, feeds)] for data in (plain, aligned)))


@pytest.mark.parametrize("window", ["pads=[2,2,2,2]", "pads=[0,1,2,0], strides=[1,2], dilations=[2,2]"])
@pytest.mark.parametrize("ports", [{}, {"io": "uint8", "integer_only": True}])
def test_a_gray_image_is_copied_for_each_tap_of_a_row(window, ports):
    source = model(f"g (float[1,1,64,96] x) => (float[1,32,H,W] y) {{ y = Conv<{window}>(x, w) }}", w=(32, 1, 3, 5))
    plain, aligned = (build(source, "onnx-qdq", disable_pass=p, **ports) for p in (["align-channels"], []))
    assert (32, 8, 3, 1) in [tuple(tensor.dims) for tensor in onnx.load_from_string(aligned.data).graph.initializer]
    assert "QLinearConv" in fused_ops(aligned.data) and not {"Concat", "Pad"} & set(fused_ops(aligned.data))
    feeds = [{"x": np.uint8(abs(each["x"]) * 50)} if ports else each for each in samples(source, 2)]
    assert np.array_equal(*([result["y"] for result in run(each.data, feeds)] for each in (plain, aligned)))
