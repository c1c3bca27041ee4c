import numpy as np
import pytest

from qcompiler import CompileError
from qcompiler.backend import Precision, Quant, Ratio, Scheme, Stage, graph_pass, power_of_two
from tests.models import model, samples
from tests.passes.harness import graph_fidelity
from tests.targets import device, lowered, simulated

NET = model(
    """g (float[1,8,12,12] x) => (float[1,8,12,12] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w, b)  r = Relu(a)  m = Mul(r, gain)  y = Conv(m, v, b)
    }""",
    w=(8, 8, 3, 3),
    v=(8, 8, 1, 1),
    b=(8,),
    gain=0.3,
)
OPS = "Conv Relu Mul"
SHIFTS = Scheme(symmetric=True, activation_scale=power_of_two, weight_scale=power_of_two)


def power_of_three(scales):
    return 3.0 ** np.ceil(np.log(scales.astype(float)) / np.log(3) - 1e-6)


def exponents(graph, base):
    return np.concatenate([np.emath.logn(base, t.quant.scale.ravel()) for t in graph.values() if t.quant])


@pytest.mark.parametrize(("rule", "base"), [(power_of_two, 2), (power_of_three, 3)])
@pytest.mark.parametrize("symmetric", [False, True])
def test_every_scale_obeys_the_rule_whichever_pass_set_it(rule, base, symmetric):
    scheme = Scheme(symmetric=symmetric, activation_scale=rule, weight_scale=rule)
    target = device(OPS, scheme=scheme, Mul={"ratio": {Precision.INT8: Ratio(most=0.9)}})
    graph = lowered(NET, target, passes=["compensate-rounding", "mse-ranges", "match-steps", "correct-bias"])
    np.testing.assert_allclose(exponents(graph, base), exponents(graph, base).round(), atol=1e-4)
    assert graph_fidelity(NET, graph) > 18


def test_a_quantized_sources_scales_give_way():
    pair = "{0}q = QuantizeLinear({1}, step, zero)  {0} = DequantizeLinear({0}q, step, zero)"
    nodes = f"{pair.format('a', 'x')}  v = DequantizeLinear(w, fine)  c = Conv(a, v)  {pair.format('y', 'c')}"
    codes = np.random.default_rng(0).integers(-127, 128, (4, 4, 1, 1), np.int8)
    text = f"g (float[1,4,8,8] x) => (float[1,4,8,8] y) {{ {nodes} }}"
    proto = model(text, step=0.03, fine=0.005, zero=np.uint8(120), w=codes)
    graph = lowered(proto, device("Conv Clip", scheme=SHIFTS))
    np.testing.assert_allclose(exponents(graph, 2), exponents(graph, 2).round(), atol=1e-4)
    assert not any(tensor.quant.zero_point.any() for tensor in graph.values() if tensor.quant)
    assert graph_fidelity(proto, graph) > 25


def test_a_range_just_past_a_power_of_two_is_clipped_to_it():
    data = [{"x": sample["x"].clip(-3.9, 3.9)} for sample in samples(NET, 32)]
    data[5]["x"][0, 0, 0, :2] = 4.2

    def input_scale(*passes):
        return lowered(NET, device(OPS, scheme=SHIFTS), passes=passes, calibration=data).nodes[0].output.quant.step

    assert (input_scale(), input_scale("choose-allowed-scales")) == (1 / 16, 1 / 32)


@pytest.mark.parametrize("technique", ["compensate-rounding", "correct-bias"])
def test_rounding_is_made_up_for_on_the_scale_that_is_used(technique):
    proto = model("g (float[64,32] x) => (float[64,8] y) { y = MatMul(x, w) }", w=(32, 8))
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((4, 32))
    data = [{"x": np.float32(rng.standard_normal((64, 4)) @ mixing + 3)} for _ in range(32)]
    target = device("Linear", scheme=Scheme(weight_scale=lambda scales: np.full(scales.shape, 1 / 8)))
    weights = np.frombuffer(proto.graph.initializer[0].raw_data, np.float32).reshape(32, 8)

    def error(*passes):
        _, codes, *bias = lowered(proto, target, passes=passes, calibration=data).nodes[1].inputs
        offset = sum(tensor.quant.dequantize(tensor.value) for tensor in bias)
        return np.square(data[0]["x"] @ (codes.value.T / 8 - weights) + offset).mean()

    assert error(technique, "correct-bias") < error() / (10 if technique == "compensate-rounding" else 2)


@pytest.mark.parametrize(
    ("rule", "message"),
    [(lambda scales: scales * 0, "positive number"), (lambda scales: scales * 2, "gave itself")],
)
def test_a_rule_that_cannot_work_is_named(rule, message):
    with pytest.raises(CompileError, match=message):
        lowered(NET, device(OPS, scheme=Scheme(weight_scale=rule)))


def choosing(stage, pick, quant):
    def choose(graph, context):
        pick(next(node for node in graph.nodes if node.op == "Conv")).quant = quant

    return device(OPS, [graph_pass("choose", stage)(choose)])


@pytest.mark.parametrize("stage", [Stage.LEGALIZE, Stage.CALIBRATE, Stage.CONDITION, Stage.SCALES])
def test_the_scale_that_a_pass_gives_weights_is_used(stage):
    target = choosing(stage, lambda conv: conv.inputs[1], Quant.of(1 / 128, 0, np.int8))
    graph = lowered(NET, target, passes=["equalize-channels", "compensate-rounding", "correct-bias"])
    assert graph.nodes[1].inputs[1].quant.scale == 1 / 128
    assert graph_fidelity(NET, graph) > 25


def test_the_scale_that_a_pass_gives_an_activation_is_used():
    chosen = Quant.of(1 / 20, 5, np.int8)
    graph = lowered(NET, choosing(Stage.CONDITION, lambda conv: conv.inputs[0], chosen))
    assert graph.nodes[1].inputs[0].quant.same(chosen)
    assert np.isfinite(simulated(NET, graph)).all()


@pytest.mark.parametrize(
    ("stage", "position", "quant", "message"),
    [
        (Stage.CANONICALIZE, 1, Quant.of(0.01, 0, np.int8), "Stage.LEGALIZE or a later one"),
        (Stage.SCALES, 1, Quant.of(0.01, 3, np.int8), "8-bit and symmetric"),
        (Stage.SCALES, 1, Quant.of([0.01] * 8, 0, np.int8, axis=1), "along axis 0"),
        (Stage.SCALES, 2, Quant.of(0.01, 0, np.int32), "on the bias of 'a'"),
    ],
)
def test_a_scale_that_cannot_be_used_is_refused(stage, position, quant, message):
    with pytest.raises(CompileError, match=message):
        lowered(NET, choosing(stage, lambda conv: conv.inputs[position], quant))
