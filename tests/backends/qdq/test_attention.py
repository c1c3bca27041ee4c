import numpy as np
import pytest

from tests.models import build, fused_ops, model, run_onnx, samples, worst_sqnr


def attention(logits, outputs=""):
    heads = " ".join(
        f"{n}0 = MatMul(x, w{n})  {n}1 = Reshape({n}0, heads)  {n} = Transpose<perm=[{order}]>({n}1)"
        for n, order in (("q", "0,2,1,3"), ("k", "0,2,3,1"), ("v", "0,2,1,3"))
    )
    return model(
        f"""g (float[B,T,16] x, float[B,1,1,T] keep) => (float[B,T,16] y {outputs}) {{
            {heads}  s = MatMul(q, k)  hidden = Less(keep, zero)  mask = Where(hidden, lowest, zero)  l = {logits}
            p = Softmax<axis=-1>(l)  o = MatMul(p, v)  t = Transpose<perm=[0,2,1,3]>(o)  y = Reshape(t, joined)
        }}""",
        **dict.fromkeys(("wq", "wk", "wv"), (16, 16)),
        heads=[0, 0, 4, 4],
        joined=[0, 0, 16],
        zero=0.0,
        lowest=np.finfo(np.float32).min,
    )


@pytest.mark.parametrize("logits", ["Add(s, mask)", "Add(mask, s)", "Identity(s)"])
def test_attention_is_one_op_from_opset_23(logits):
    source = attention(logits)
    plain, fused = (build(source, "onnx", opset=opset).data for opset in (None, 23))
    assert "Attention" not in fused_ops(plain)
    assert "Attention" in fused_ops(fused) and not {"Softmax", "Transpose"} & set(fused_ops(fused))
    feeds = samples(source, 4, B=3, T=7)
    feeds[0]["keep"][1] = -1  # a row that sees no key
    assert worst_sqnr(run_onnx(source, feeds), run_onnx(fused, feeds)) > 100


def test_probabilities_that_are_wanted_stay():
    assert "Attention" not in fused_ops(build(attention("Add(s, mask)", ", float[B,4,T,T] p"), "onnx", opset=23).data)
