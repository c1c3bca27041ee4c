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


def with_biases(batch=1, outputs="", softmax="Softmax<axis=-1>"):
    heads = " ".join(
        f"{n}p = MatMul(x, w{n})  {n}0 = Add({n}p, b{n})  {n}1 = Reshape({n}0, heads)  "
        f"{n} = Transpose<perm=[{order}]>({n}1)"
        for n, order in (("q", "0,2,1,3"), ("k", "0,2,3,1"), ("v", "0,2,1,3"))
    )
    rng = np.random.default_rng(0)
    return model(
        f"""g (float[{batch},T,32] x, float[{batch},1,1,T] mask) => (float[{batch},T,32] y {outputs}) {{
            {heads}  s = MatMul(q, k)  l = Add(s, mask)  p = {softmax}(l)  o = MatMul(p, v)
            t = Transpose<perm=[0,2,1,3]>(o)  j = Reshape(t, joined)  yp = MatMul(j, wy)  y = Add(yp, by)
        }}""",
        **{f"w{n}": rng.standard_normal((32, 32)) / 12 for n in "qkvy"},
        **{f"b{n}": rng.standard_normal(32) for n in "qkvy"},
        heads=[0, 0, 4, 8],
        joined=[0, 0, 32],
    )


def in_dynamic_layers(source):
    """The ops that run, and the worst output's SQNR."""
    data, feeds = build(source, "onnx-qdq", calibration=samples(source, 16, T=9)).data, samples(source, 4, 2, T=7)
    assert fused_ops(data).count("MatMulIntegerToFloat") == 4
    return fused_ops(data), worst_sqnr(run_onnx(source, feeds), run_onnx(data, feeds))


@pytest.mark.parametrize(
    "source, dropped",
    [
        (with_biases(), 2),
        (with_biases(outputs=", float[1,T,32] k0"), 1),
        (with_biases(outputs=", float[1,4,T,T] s"), 1),
        (with_biases(outputs=", float[1,T,32] j"), 1),
        (with_biases(softmax="Softmax<axis=2>"), 0),
    ],
)
def test_the_biases_of_keys_and_values_go_where_nothing_would_show_it(source, dropped):
    running, decibels = in_dynamic_layers(source)
    assert running.count("Add") == 5 - dropped and decibels > 30


@pytest.mark.parametrize("batch, transposes", [(1, 1), (2, 4)])
def test_a_batch_of_one_is_multiplied_where_it_lies(batch, transposes):
    running, decibels = in_dynamic_layers(with_biases(batch))
    assert running.count("Transpose") == transposes and decibels > 30
