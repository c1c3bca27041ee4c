"""Transformers under --integer-only: int8 layers between int16 norms, attention and residuals."""

import numpy as np
import pytest

from tests.models import build, fidelity, model, tflite_operators

WIDTH, TOKENS = 32, 12
LOUDNESS = np.where(np.arange(WIDTH) < 2, 60.0, 1.0)
MASKS = {
    "selected": "flags = Cast<to=9>(mask)  bias = Where(flags, zero, lowest)  masked = Add(scores, bias)",
    "multiplied": "m = Cast<to=1>(mask)  off = Sub(one, m)  bias = Mul(off, lowest)  masked = Add(scores, bias)",
    "filled": "flags = Cast<to=9>(mask)  masked = Where(flags, scores, lowest)",
}


def encoder(masking=MASKS["selected"], lowest=-3.4e38):
    """As in trained ones, two channels are far louder than the rest, after the norm and in the residual stream."""
    rng = np.random.default_rng(0)

    def weights(rows, columns):
        return rng.standard_normal((rows, columns)) / np.sqrt(rows)

    return model(
        f"""g (float[1,{TOKENS},{WIDTH}] x, int64[1,1,{TOKENS}] mask) => (float[1,{TOKENS},{WIDTH}] y) {{
            n = LayerNormalization(x, gain, shift)  queries = MatMul(n, q)  projected = MatMul(n, k)
            keys = Transpose<perm=[0,2,1]>(projected)  scores = MatMul(queries, keys)  {masking}
            shares = Softmax(masked)  values = MatMul(n, v)  mixed = MatMul(shares, values)
            update = MatMul(mixed, out)  stream = Add(x, update)  y = Div(stream, gain)
        }}""",
        **{name: weights(WIDTH, WIDTH) / LOUDNESS[:, None] / 2 for name in "qkv"},
        **{"out": weights(WIDTH, WIDTH) * LOUDNESS * 8, "gain": LOUDNESS, "shift": LOUDNESS / 10},
        **{"zero": 0.0, "one": 1.0, "lowest": lowest},
    )


def sentences(count, seed, loud=1):
    rng = np.random.default_rng(seed)
    tokens = rng.standard_normal((count, 1, TOKENS, WIDTH), np.float32)
    tokens[:, :, 0, 0] *= loud
    masks = np.arange(TOKENS) < rng.integers(4, TOKENS, (count, 1, 1, 1))
    return [{"x": x, "mask": mask.astype(np.int64)} for x, mask in zip(tokens, masks)]


def compiled(source, loud=1, **options):
    data = build(source, calibration=sentences(32, 1, loud), integer_only=True, **options).data
    return data, fidelity(source, data, sentences(8, 2, loud))


@pytest.mark.parametrize(("form", "lowest"), [("selected", -3.4e38), ("multiplied", -1e4), ("filled", -np.inf)])
def test_a_mask_is_made_finite(form, lowest):
    data, decibels = compiled(encoder(MASKS[form], lowest))
    operators = tflite_operators(data)
    inner = [op for op in operators if op["code"] not in ("QUANTIZE", "DEQUANTIZE")]
    assert not any(tensor["type"] == "float32" for op in inner for tensor in op["inputs"] + op["outputs"])
    assert decibels > 28


def test_layers_stay_in_int8_with_a_scale_for_each_channel():
    data, even = compiled(encoder(), disable_pass="guard")
    types = [op["inputs"][0]["type"] for op in tflite_operators(data) if op["code"] == "FULLY_CONNECTED"]
    assert types == ["int8"] * 4
    assert even > compiled(encoder(), disable_pass=["guard", "even-layer-ends"])[1] + 10


def test_a_loud_token_leaves_the_norms_of_the_others_right():
    source = model(
        f"""g (float[1,{TOKENS},{WIDTH}] x, int64[1,1,{TOKENS}] mask) => (float[1,{TOKENS},{WIDTH}] y) {{
            doubled = Add(x, x)  y = LayerNormalization(doubled, gain)
        }}""",
        gain=np.ones(WIDTH),
    )
    levelled, plain = (compiled(source, 150, disable_pass=off)[1] for off in ([], ["level-norms"]))
    assert levelled > max(plain + 10, 30)


def test_a_large_offset_that_reaches_an_output_is_no_mask():
    source = model("g (float[4,8] x) => (float[1,1] y) { low = Add(x, c)  y = ReduceMax(low) }", c=-5000.0)
    assert fidelity(source, build(source, integer_only=True).data) > 40
