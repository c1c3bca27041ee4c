import numpy as np
import pytest

from tests.models import model, samples
from tests.rewrites.decompositions.agreement import agrees


@pytest.mark.parametrize("target", ["tflite-fp32", "onnx"])
def test_grouped_heads_with_a_cache_that_starts_empty(target):
    proto = model(
        """g (float[N,L,16] q, float[N,L,8] k, float[N,L,8] v, float[N,2,P,4] pk, float[N,2,P,4] pv)
        => (float[] y, float[] nk, float[] nv) {
            y, nk, nv = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1, softcap=3.0>(q, k, v, "", pk, pv)
        }""",
        23,
    )
    agrees(proto, samples(proto, 1, N=1, L=3, P=0) + samples(proto, 1, N=2, L=1, P=3), target)


def test_a_row_that_sees_no_key_is_zero():
    proto = model("g (float[1,2,3,4] x, bool[3,3] m) => (float[] y) { y = Attention(x, x, x, m) }", 24)
    agrees(proto, [samples(proto, 1)[0] | {"m": np.tri(3, k=-1, dtype=bool)}])


@pytest.mark.parametrize("attrs", ["num_heads=2", "num_heads=2, interleaved=1"])
def test_rotary_embedding_of_part_of_each_head(attrs):
    call = f"RotaryEmbedding<{attrs}, rotary_embedding_dim=4>(x, c, s, i)"
    agrees(model(f"g (float[2,3,12] x, int64[2,3] i) => (float[] y) {{ y = {call} }}", 23, c=(5, 2), s=(5, 2)))
