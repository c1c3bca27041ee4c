import math

import numpy as np
import pytest

from qcompiler.driver.pass_manager import require
from qcompiler.passes.condition.equalize import equalize
from qcompiler.quantization.analyses import ROUGH_SENSITIVITIES
from tests.models import build, fidelity, model, samples
from tests.passes.harness import graph_fidelity, run_until

LOUDNESS = np.geomspace(20, 0.1, 8).reshape(8, 1, 1, 1)
ACTIVATIONS = {
    "relu": "a = Relu(t)",
    "silu": "s = Sigmoid(t)  a = Mul(t, s)",
    "hardswish": "a = HardSwish(t)",
    "hardswish and shift": "h = HardSwish(t)  a = Add(h, shift)",
    "pooled": "r = LeakyRelu(t)  a = MaxPool<kernel_shape=[2,2]>(r)",
}


def uneven(activation):
    """The first convolution's channels differ 200 times, and the depthwise one evens them out again."""
    rng = np.random.default_rng(0)
    return model(
        f"""g (float[1,64,12,12] x) => (float[1,64,H,W] y) {{
            t = Conv(x, first)  {ACTIVATIONS[activation]}
            d = Conv<group=8, pads=[1,1,1,1]>(a, second)  y = Conv<pads=[3,3,3,3]>(d, third)
        }}""",
        first=rng.standard_normal((8, 64, 1, 1)) / 8 * LOUDNESS,
        second=rng.standard_normal((8, 1, 3, 3)) / LOUDNESS,
        third=(64, 8, 7, 7),
        shift=0.05,
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_channels_even_out_and_the_float_function_stays(activation):
    source = uneven(activation)
    graph, _ = run_until("equalize-channels", source)
    loudness = np.linalg.norm(graph.nodes[0].inputs[1].value.reshape(8, -1), axis=1)
    assert loudness.max() / loudness.min() < 20
    assert graph_fidelity(source, graph) > 100


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
@pytest.mark.parametrize("activation", ["relu", "silu", "hardswish"])
def test_it_pays_on_the_real_kernels(activation, target):
    source = uneven(activation)
    plain, equalized = (build(source, target, passes=passes).data for passes in (["check"], ["equalize-channels"]))
    assert fidelity(source, equalized) > fidelity(source, plain) + 10


def test_a_tensor_that_is_an_output_keeps_its_scale():
    source = uneven("relu")
    source.graph.output.add(name="a")
    graph, _ = run_until("equalize-channels", source)
    assert graph_fidelity(source, graph) > 100


@pytest.mark.parametrize("activation", ["a = Relu(t)", "s = Sigmoid(t)  a = Mul(t, s)"])
def test_a_quiet_branch_is_brought_up_to_its_neighbour_in_a_concat(activation):
    rng, loudness = np.random.default_rng(0), np.repeat([300, 1], 4)
    source = model(
        f"""g (float[1,64,8,8] x) => (float[1,64,8,8] y) {{
            loud = Conv(x, first)  t = Conv(x, second)  {activation}
            both = Concat<axis=1>(loud, a)  y = Conv<pads=[3,3,3,3]>(both, third)
        }}""",
        first=rng.standard_normal((4, 64, 1, 1)) * 40,
        second=(4, 64, 1, 1),
        third=rng.standard_normal((64, 8, 7, 7)) / loudness[:, None, None],
    )
    assert graph_fidelity(source, run_until("equalize-channels", source)[0]) > 100
    assert fidelity(source, build(source).data) > 22


def test_a_ruined_output_is_rescued_though_that_costs_more_than_the_usual_allowance():
    rng, loudness = np.random.default_rng(0), np.geomspace(3000, 0.1, 8).reshape(8, 1, 1, 1)
    source = model(
        """g (float[1,3,64,64] x) => (float[1,8,64,64] y) {
            t = Conv(x, first)  s = Sigmoid(t)  a = Mul(t, s)
            d = Conv<group=8, pads=[1,1,1,1]>(a, second)  y = Conv(d, third)
        }""",
        first=rng.standard_normal((8, 3, 1, 1)) * loudness,
        second=rng.standard_normal((8, 1, 3, 3)) / loudness,
        third=(8, 8, 1, 1),
    )
    plain, equalized = (build(source, passes=passes).data for passes in (["check"], ["equalize-channels"]))
    assert fidelity(source, plain) < 6
    assert fidelity(source, equalized) > 12


def test_a_pooled_channel_that_few_samples_left_quiet_is_not_made_to_clip():
    proto = model(
        "g (float[1,64,1,1] x) => (float[1,64,1,1] y) { a = Conv(x, w)  r = Relu(a)  y = Conv<group=64>(r, v) }",
        w=np.eye(64)[..., None, None] * np.geomspace(0.1, 1, 64)[:, None, None, None],
        v=1 / np.geomspace(0.1, 1, 64)[:, None, None, None],
    )
    few, many = samples(proto, 7), samples(proto, 64, seed=2)
    equalized, plain = (
        build(proto, calibration=few, disable_pass=["guard", *off]).data for off in ([], ["equalize-channels"])
    )
    assert fidelity(proto, equalized, many) > fidelity(proto, plain, many) - 1


def unevenly(text, **constants):
    """`first` writes channels that differ 200 times, and `last` evens them out again."""
    rng = np.random.default_rng(0)
    return model(
        f"""g (float[1,64,8,8] x) => (float[1,64,H,W] y) {{
            t = Conv(x, first)  {text}  y = Conv<pads=[3,3,3,3]>(a, last)
        }}""",
        first=rng.standard_normal((8, 64, 1, 1)) / 8 * LOUDNESS,
        last=rng.standard_normal((64, 8, 7, 7)) / 20 / LOUDNESS.reshape(8, 1, 1),
        **constants,
    )


OTHER = np.random.default_rng(1).standard_normal((8, 64, 1, 1)) / 8 * LOUDNESS
SQUEEZE = np.random.default_rng(2).standard_normal((8, 8, 1, 1)) / LOUDNESS.reshape(8, 1, 1)
STRUCTURES = {
    "residual": unevenly("u = Conv(x, other)  s = Add(t, u)  a = Relu(s)", other=OTHER),
    "split": unevenly("p, q = Split<axis=1, num_outputs=2>(t)  r = Relu(q)  a = Concat<axis=1>(p, r)"),
    "squeeze and excite": unevenly(
        "r = Relu(t)  m = GlobalAveragePool(r)  e = Conv(m, squeeze)  s = HardSigmoid(e)  a = Mul(r, s)",
        squeeze=SQUEEZE / 4,
    ),
    "relu6": unevenly("s = Mul(t, small)  a = Clip(s, zero, six)", small=0.2, zero=0.0, six=6.0),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_it_reaches_across(name):
    source = STRUCTURES[name]
    assert graph_fidelity(source, run_until("equalize-channels", source)[0]) > 100
    plain, equalized = (build(source, int8_only=True, disable_pass=off).data for off in (["equalize-channels"], []))
    assert fidelity(source, equalized) > fidelity(source, plain) + 8


def test_linear_layers_are_equalized_too():
    rng, loudness = np.random.default_rng(0), np.geomspace(100, 1, 16)
    source = model(
        "g (float[32,24] x) => (float[32,8] y) { t = MatMul(x, first)  a = Relu(t)  y = MatMul(a, second) }",
        first=rng.standard_normal((24, 16)) * loudness,
        second=rng.standard_normal((16, 8)) / loudness[:, None],
    )
    plain, equalized = (build(source, passes=passes).data for passes in (["check"], ["equalize-channels"]))
    assert fidelity(source, equalized) > fidelity(source, plain) + 10


STEPS = (
    "{y} = Conv({a}, dense{n})",
    "{y} = Conv<group=8, pads=[1,1,1,1]>({a}, depthwise{n})",
    "{y} = Add({a}, {b})",
    "{y} = Sub({a}, shift)",
    "{y} = Mul({a}, {b})",
    "{y} = Max({a}, {b})",
    "{y} = Relu({a})",
    "{y} = Tanh({a})",
    "{y} = HardSwish({a})",
    "{y}s = Sigmoid({a})  {y} = Mul({a}, {y}s)",
    "{y}m = GlobalAveragePool({a})  {y}e = Conv({y}m, dense{n})  {y}s = HardSigmoid({y}e)  {y} = Mul({a}, {y}s)",
    "{y}p, {y}q = Split<axis=1, num_outputs=2>({a})  {y} = Concat<axis=1>({y}q, {y}p)",
    "{y}c = Concat<axis=1>({a}, {b})  {y} = Slice({y}c, start, stop, axis)",
)


@pytest.mark.parametrize("seed", range(24))
def test_any_network_keeps_its_function(seed):
    rng, steps, constants = np.random.default_rng(seed), [], {}
    for n in range(10):
        step = STEPS[rng.integers(len(STEPS)) if 0 < n < 9 and rng.random() < 0.7 else 0]
        steps.append(step.format(y=f"t{n + 1}", a=f"t{n}", b=f"t{rng.integers(1, n + 1) if n else 0}", n=n))
        loudness = rng.permutation(np.geomspace(1, 0.02, 8)).reshape(8, 1, 1, 1)
        constants[f"dense{n}"] = rng.standard_normal((8, 8, 1, 1)) * loudness
        constants[f"depthwise{n}"] = rng.standard_normal((8, 1, 3, 3)) / loudness / 20
    source = model(
        f"g (float[1,8,12,12] t0) => (float[1,8,12,12] t10) {{ {'  '.join(steps)} }}",
        **constants | {"shift": rng.standard_normal((8, 1, 1)), "start": [3], "stop": [11], "axis": [1]},
    )
    graph, context = run_until("calibrate", source, passes=["fold-gate-slopes"])
    require(ROUGH_SENSITIVITIES, graph, context)
    equalize(graph, context, math.inf)
    assert graph_fidelity(source, graph) > 80
