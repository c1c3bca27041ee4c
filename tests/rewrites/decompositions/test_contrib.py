import numpy as np
import pytest

import qcompiler
from tests.models import build, model, samples
from tests.rewrites.decompositions.agreement import agrees

BYTES = np.random.default_rng(0).integers(0, 256, (8, 1, 8), np.uint8)
CONSTANTS = {"v": (16,), "u": (16,), "w": (16, 16), "k": (2, 2, 1), "qkv": (16, 48), "bias": (48,), "turn": (9, 4)}
CONSTANTS |= {"packed": BYTES, "scales": (8,), "zeros": BYTES[:, 0, 0], "ends": np.array([3, 1], np.int32)}
CONSTANTS |= {"mask": np.array([[1, 1, 0], [1, 1, 1]], np.int32), "ids": np.array([[3, 1, 0], [2, 2, 5]], np.int32)}
CONSTANTS |= {"start": [2], "past": (2, 2, 2, 4, 8), "half": (2, 2, 4, 8), "spans": np.array([3, 2, 1, 0], np.int32)}


def fused(body, outputs="y"):
    results = ", ".join(f"{'int32' if name == 'n' else 'float'}[] {name}" for name in outputs)
    return model(f"g (float[2,3,16] x) => ({results}) {{ {body.replace('ms.', 'com.microsoft.')} }}", 17, **CONSTANTS)


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("y", "a = ms.Gelu(x) b = ms.BiasGelu(a, v) c = ms.FastGelu(b, v) y = ms.QuickGelu(c)"),
        ("y", 'f = Flatten<axis=2>(x) y = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.3>(f, w, v)'),
        ("y", "y = ms.FusedMatMul<transB=1, alpha=0.5>(x, x)"),
        ("y", "y = ms.FusedMatMul<transBatchA=1, transBatchB=1, transA=1>(x, x)"),
        ("y", "y = SimplifiedLayerNormalization<epsilon=0.1>(x, v)"),
        ("ys", 'y, "", "", s = ms.SkipLayerNormalization(x, x, v, u, v)'),
        ("ys", 'y, "", "", s = ms.SkipSimplifiedLayerNormalization(x, x, v, u)'),
        ("yn", "e, n = ms.EmbedLayerNormalization(ids, mask, w, w, w, v, u, mask) y = Add(e, x)"),
        ("y", "y = ms.MatMulNBits<K=16, N=8, bits=4, block_size=16>(x, packed, scales, zeros)"),
        ("y", "y = ms.MatMulNBits<K=16, N=8, bits=4, block_size=16>(x, packed, scales)"),
        ("y", "y = ms.Attention<num_heads=2>(x, qkv, bias, mask)"),
        ("y", "y = ms.Attention<num_heads=2>(x, qkv, bias, ends)"),
        ("y", "y = ms.Attention<num_heads=2>(x, qkv, bias, spans)"),
        ("yp", 'y, p = ms.Attention<num_heads=2, unidirectional=1>(x, qkv, bias, "", past)'),
        ("y", "y = ms.MultiHeadAttention<num_heads=2, scale=0.2>(x, x, x, bias, mask)"),
        ("yab", 'y, a, b = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, "", "", "", half, half)'),
        ("y", "y = ms.RotaryEmbedding(x, start, turn, turn)"),
    ],
)
def test_fused_ops(outputs, body):
    agrees(fused(body, outputs))


@pytest.mark.parametrize("target", ["tflite-fp32", "onnx"])
def test_fused_conv(target):
    call = 'com.microsoft.FusedConv<activation="Clip", activation_params=[0.0, 0.5], pads=[1,1,1,1]>(x, w, b, x)'
    agrees(model(f"g (float[1,2,4,4] x) => (float[] y) {{ y = {call} }}", w=(2, 2, 3, 3), b=(2,)), target=target)


@pytest.mark.parametrize("attrs", ["", ", do_rotary=1", ", local_window_size=2"])
def test_group_query_attention(attrs):
    proto = model(
        f"""g (float[N,L,64] x, float[N,1,P,16] k, float[N,1,P,16] v, int32[N] last, int32 total)
        => (float[] y, float[] nk, float[] nv) {{
            y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1{attrs}>(
                x, "", "", k, v, last, total, cos, sin)
        }}""",
        cos=(9, 8),
        sin=(9, 8),
    )
    steps = [({"N": 1, "L": 3, "P": 0}, [2]), ({"N": 2, "L": 1, "P": 4}, [4, 2]), ({"N": 1, "L": 1, "P": 8}, [3])]
    feeds = [
        samples(proto, 1, **sizes)[0] | {"last": np.array(last, np.int32), "total": np.array(max(last) + 1, np.int32)}
        for sizes, last in steps
    ]
    agrees(proto, feeds)


def test_what_is_not_supported_is_named():
    with pytest.raises(qcompiler.CompileError, match="do_rotary is not supported"):
        build(fused("y = ms.Attention<num_heads=2, do_rotary=1>(x, qkv, bias)"), "tflite-fp32")
