import numpy as np
import onnx
import pytest

from tests.models import build, fused_ops, model, run, samples


@pytest.mark.parametrize("weights", ["per-channel", "per-tensor"])
def test_padded_channels_change_no_output(weights):
    source = model(
        "g (float[N,3,12,12] x) => (float[N,5,8,8] y) { c = Conv(x, first, b)  r = Relu(c)  y = Conv(r, last) }",
        first=(16, 3, 3, 3),
        b=(16,),
        last=(5, 16, 3, 3),
    )
    plain, aligned = (build(source, "onnx-qdq", weights=weights, disable_pass=p).data for p in (["align-channels"], []))
    shapes = [
        tuple(tensor.dims) for tensor in onnx.load_from_string(aligned).graph.initializer if len(tensor.dims) == 4
    ]
    assert shapes == [(16, 4, 3, 3), (8, 16, 3, 3)] and fused_ops(aligned).count("QLinearConv") == 2
    feeds = samples(source, 2)
    assert np.array_equal(*([result["y"] for result in run(data, feeds)] for data in (plain, aligned)))
