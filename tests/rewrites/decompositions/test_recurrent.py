import numpy as np
import pytest

from tests.models import build, codes, fidelity, model, samples
from tests.rewrites.decompositions.agreement import agrees

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def network(op, attrs="", extra="", steps="4"):
    sides, rows = 2 if "bidirectional" in attrs else 1, GATES[op] * 5
    outputs = ("y", "h", "c")[: 3 if op == "LSTM" else 2]
    return model(
        f"""g (float[{steps},3,6] x, float[{sides},3,5] s) => ({", ".join(f"float[] {name}" for name in outputs)}) {{
            {", ".join(outputs)} = {op}<hidden_size=5{attrs and ", "}{attrs}>(x, w, r, b{extra})
        }}""",
        w=np.random.default_rng(3).normal(0, 0.4, (sides, rows, 6)),
        r=(sides, rows, 5),
        b=(sides, 2 * rows),
        p=(sides, 15),
        lengths=np.array([4, 1, 3], np.int32),
    )


@pytest.mark.parametrize(
    ("op", "attrs", "extra"),
    [
        ("RNN", 'direction="reverse", activations=["Relu"]', ""),
        ("GRU", "clip=0.5", ', "", s'),
        ("GRU", 'direction="bidirectional", linear_before_reset=1', ", lengths, s"),
        ("LSTM", 'direction="bidirectional", clip=0.7', ", lengths, s, s, p"),
        ("LSTM", "input_forget=1", ""),
        (
            "LSTM",
            'activations=["HardSigmoid", "Tanh", "ScaledTanh"], activation_alpha=[0.3,0.8], activation_beta=[0.4,2.0]',
            "",
        ),
    ],
)
def test_a_fixed_length_is_unrolled(op, attrs, extra):
    assert "WHILE" not in codes(agrees(network(op, attrs, extra)))


@pytest.mark.parametrize("op", GATES)
def test_a_dynamic_length_is_a_while(op):
    proto = network(op, 'direction="bidirectional"', steps="T")
    assert "WHILE" in codes(agrees(proto, samples(proto, 1, T=1) + samples(proto, 1, T=7) + samples(proto, 1, T=3)))


@pytest.mark.parametrize("steps", ["4", "T"])
def test_int8(steps):
    proto = network("LSTM", steps=steps)
    assert fidelity(proto, build(proto).data) > 28
