import numpy as np
import pytest

from tests.models import build, model, samples, tflite_operators
from tests.rewrites.decompositions.agreement import agrees


def product(call, shapes, kind="float"):
    names = "abc"[: len(shapes)]
    inputs = ", ".join(f"{kind}[{shape}] {name}" for shape, name in zip(shapes, names))
    return model(f"g ({inputs}) => ({kind}[] y) {{ y = {call}({', '.join(names)}) }}")


@pytest.mark.parametrize("shapes", [("4", "4"), ("4", "2,4,3"), ("2,3,4", "4"), ("2,1,2,3,3,4", "2,1,3,4,5")])
def test_matmul(shapes):
    agrees(product("MatMul", shapes))


def test_integer_matmul_is_exact():
    agrees(
        product("MatMul", ("2,3", "3,4"), "int32"), [{"a": np.full((2, 3), 4097, "i"), "b": np.eye(3, 4, dtype="i")}]
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", ("N,2,L,4", "N,2,5,4")),
        ("...ii->...i", ("2,3,3",)),
        ("ba,cb", ("2,3", "4,2")),
        ("i,j->ji", ("2", "3")),
        ("i,i", ("3", "3")),
        ("...ij,...jk->...k", ("2,1,3,4", "1,5,4,2")),
        ("ab,bc,cd->da", ("2,3", "3,4", "4,5")),
    ],
)
def test_einsum(equation, shapes):
    proto = product(f'Einsum<equation="{equation}">', shapes)
    agrees(proto, samples(proto, 1, N=1, L=3) + samples(proto, 1, seed=2, N=3, L=2))


def test_the_weights_of_an_einsum_are_quantized():
    proto = model('g (float[2,3,8] x) => (float[] y) { y = Einsum<equation="hdc,blc->blhd">(w, x) }', w=(2, 4, 8))
    (layer,) = (op for op in tflite_operators(build(proto).data) if op["code"] == "FULLY_CONNECTED")
    assert layer["inputs"][1]["type"] == "int8"
