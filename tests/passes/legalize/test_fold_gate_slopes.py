from tests.models import build, codes, fidelity, model
from tests.passes.harness import check


def gate(outputs="float[1,4,6,6] y"):
    return model(f"g (float[1,3,6,6] x) => ({outputs}) {{ t = Conv(x, w)  y = HardSigmoid(t) }}", w=(4, 3, 1, 1))


def test_a_hard_sigmoid_costs_no_op_after_a_layer():
    check("fold-gate-slopes", gate(), "t0 = Conv(x, c, c)\ny = Clip(t0, c, c)")
    data = build(gate(), int8_only=True).data
    assert not {"MUL", "ADD"} & set(codes(data)) and fidelity(gate(), data) > 40


def test_a_layer_that_others_read_is_left():
    after = "t = Conv(x, c)\nt0 = Mul(t, c)\nt1 = Add(t0, c)\ny = Clip(t1, c, c)"
    check("fold-gate-slopes", gate("float[1,4,6,6] y, float[1,4,6,6] t"), after)
