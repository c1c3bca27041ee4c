import numpy as np
import pytest

from tests.models import build, codes, fidelity, model


def gated(reader="y = Conv<pads=[1,1,1,1], strides=[2,2]>(a, second)", outputs="", least=0.01):
    return model(
        f"""g (float[1,3,12,12] x) => (float[1,8,H,W] y {outputs}) {{
            t = Conv(x, first, bias)  u = Mul(t, factor)  s = Sigmoid(u)  a = Mul(t, s)  {reader}
        }}""",
        first=(8, 3, 1, 1),
        bias=(8,),
        factor=np.linspace(least, 1, 8).reshape(8, 1, 1),
        second=(8, 8, 3, 3),
    )


def test_float_layers_take_the_factor():
    data = build(source := gated(), keep_float=["from:t"]).data
    assert codes(data).count("MUL") == 1 and fidelity(source, data) > 100


@pytest.mark.parametrize(
    "source",
    [
        gated(outputs=", float[1,8,12,12] a"),
        gated(outputs=", float[1,8,12,12] t"),
        gated("c = Conv<pads=[1,1,1,1]>(a, second)  y = Add(c, a)"),
        gated(least=0),
    ],
)
def test_it_stays_where_the_change_would_show(source):
    data = build(source, keep_float=["from:t"]).data
    assert codes(data).count("MUL") == 2 and fidelity(source, data) > 100


def test_an_integer_layer_keeps_its_louder_channels():
    assert codes(build(gated(), keep_float=["until:a"]).data).count("MUL") == 2
