"""Where the TensorRT and QNN targets place their pairs, and what the files compute."""

import numpy as np
import onnx
import pytest

import qcompiler
from tests.models import build, model, run_onnx, samples, worst_sqnr

NET = model(
    """net (float[1,3,8,8] x) => (float[1,5] y) {
        stem = Conv<pads=[1,1,1,1]>(x, w0, b)
        active = Relu(stem)
        inner = Conv<pads=[1,1,1,1]>(active, w1, b)
        sum = Add(inner, active)
        gate = Sigmoid(sum)
        gated = Sub(sum, gate)
        flat = Flatten(gated)
        y = Gemm<transB=1>(flat, dense, shift)
    }""",
    w0=(4, 3, 3, 3),
    w1=(4, 4, 3, 3),
    b=(4,),
    dense=(5, 256),
    shift=(5,),
)


class File:
    def __init__(self, target, **options):
        data, feeds = build(NET, target, opt_level=1, **options).data, samples(NET, 8, seed=2)
        self.proto = onnx.load_from_string(data)
        onnx.checker.check_model(self.proto, full_check=True)
        self.nodes = self.proto.graph.node
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in self.proto.graph.initializer}
        self.sqnr = worst_sqnr(run_onnx(NET, feeds), run_onnx(data, feeds, fuse=False))

    def ops(self, *kinds):
        return [node for node in self.nodes if node.op_type in kinds]

    def grid(self, pair):
        return [self.constants[name] for name in pair.input[1:]]

    def grid_behind(self, name):
        """The scale and zero point of the DequantizeLinear that makes a tensor, if one does."""
        return next((self.grid(node) for node in self.ops("DequantizeLinear") if node.output[0] == name), None)

    def grid_after(self, node):
        return next((self.grid(pair) for pair in self.ops("QuantizeLinear") if pair.input[0] == node.output[0]), None)


def test_tensorrt_has_symmetric_pairs_before_weighted_ops_and_on_the_residual():
    file = File("onnx-qdq-tensorrt")
    zero_points = [file.grid(pair)[1] for pair in file.ops("QuantizeLinear", "DequantizeLinear")]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zero_points)
    assert len(file.ops("QuantizeLinear")) == 3
    for node in file.ops("Conv", "Gemm"):
        assert file.grid_behind(node.input[0]) and file.grid_behind(node.input[1])[0].ndim == 1
        assert file.constants[node.input[2]].dtype == np.float32 and not file.grid_after(node)
    assert [bool(file.grid_behind(name)) for name in file.ops("Add")[0].input] == [False, True]
    assert file.sqnr > 28


def test_tensorrt_takes_no_uint8():
    with pytest.raises(qcompiler.CompileError, match="only int8"):
        build(NET, "onnx-qdq-tensorrt", io="uint8")


@pytest.mark.parametrize(("weights", "dtype", "rank"), [(None, np.uint8, 0), ("per-channel", np.int8, 1)])
def test_qnn_has_uint8_pairs_around_every_op(weights, dtype, rank):
    file = File("onnx-qdq-qnn", weights=weights)
    for node in (node for node in file.nodes if "QuantizeLinear" not in node.op_type.replace("Deq", "Q")):
        assert file.grid_behind(node.input[0])[1].dtype == file.grid_after(node)[1].dtype == np.uint8
    for node in file.ops("Conv"):
        (scale, zero), (_, bias_zero) = map(file.grid_behind, node.input[1:])
        assert (zero.dtype, scale.ndim, bias_zero.dtype) == (dtype, rank, np.int32)
    assert file.grid_behind(file.ops("Gemm")[0].input[1])[0].ndim == 0
    assert file.sqnr > 25


def test_qnn_has_uint16_pairs_and_its_own_grid_for_a_wide_sigmoid():
    file = File("onnx-qdq-qnn", keep_int16=["from:sum"])
    assert {file.grid(pair)[1].dtype.name for pair in file.ops("QuantizeLinear")} == {"uint8", "uint16"}
    assert file.grid_after(file.ops("Sigmoid")[0]) == [2**-16, 0]
    assert file.grid_behind(file.ops("Gemm")[0].input[1])[1].dtype == np.uint8
    assert file.sqnr > 25
