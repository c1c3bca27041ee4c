import importlib.util

import numpy as np
import pytest

import qcompiler
from qcompiler.driver.pass_manager import run_passes, trial
from qcompiler.driver.selection import choose_passes
from qcompiler.ir.exporter import export
from qcompiler.target.target import Stage
from tests.models import build, fidelity, model, samples, worst_sqnr
from tests.passes.harness import run_until

NETWORK = model(
    """g (float[1,3,12,12] x) => (float[1,4,12,12] y) {
        a = Conv<pads=[1,1,1,1]>(x, first)  s = Sigmoid(a)  b = Mul(a, s)
        p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(b)  c = Conv(p, second)  h = HardSwish(c)
        u = Resize<mode="linear">(h, "", twice)  j = Concat<axis=1>(u, b)  y = Conv(j, third)
    }""",
    first=(8, 3, 3, 3),
    second=(8, 8, 1, 1),
    third=(4, 16, 1, 1),
    twice=[1.0, 1.0, 2.0, 2.0],
)
needs_torch = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="PyTorch is not installed")


def before_storing(**options):
    """The float graph, the quantized one with its constants still in float, and the passes between."""
    graph, context = run_until("calibrate", NETWORK, **options)
    later = [step for step in choose_passes(context.target, context.options) if step.stage > Stage.CALIBRATE]
    position = [step.name for step in later].index("store-constants")
    for tensor in graph.values():
        tensor.traced_as = tensor.name
    return graph, trial(graph, later[:position], context), later[position], context


@needs_torch
@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq", "tflite-uint8"])
def test_the_network_computes_what_the_quantized_graph_does(target):
    from qcompiler.tuning.network import Network

    _, quantized, store, context = before_storing(target=target)
    network, feeds = Network(quantized.copy(), context, "cpu"), samples(NETWORK, 2)
    results = [network.run(network.graph.nodes, network.fed(each))[network.graph.outputs[0]] for each in feeds]
    run_passes(quantized, [store], context)
    session = export(quantized, quantized.outputs).session(optimize=False)
    simulated = [{"y": session.run(None, each)[0]} for each in feeds]
    assert worst_sqnr(simulated, [{"y": result.numpy()} for result in results]) > 40


@needs_torch
def test_gradients_pass_through_ops_that_run_on_onnx_runtime():
    from qcompiler.tuning.network import Network

    _, quantized, _, context = before_storing()
    network = Network(quantized, context, "cpu")
    second = network.parameters(quantized.nodes)[2][1].requires_grad_()  # its bias lies before the Resize
    network.run(quantized.nodes, network.fed(samples(NETWORK, 1)[0]))[quantized.outputs[0]].sum().backward()
    assert second.grad.abs().min() > 0


@pytest.fixture
def few_steps(monkeypatch):
    """So that the clock never ends a stage. Threads only slow so small a network."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    monkeypatch.setattr("qcompiler.tuning.blocks._MOST_STEPS", 60)
    monkeypatch.setattr("qcompiler.tuning.whole._MOST_STEPS", 20)
    yield
    torch.set_num_threads(threads)


@needs_torch
def test_it_gains_on_fresh_samples(few_steps):
    data = samples(NETWORK, 32)
    options = {"calibration": [{"x": each["x"] + 2} for each in data], "opt_level": 0, "weights": "per-tensor"}
    fresh = [{"x": each["x"] + 2} for each in samples(NETWORK, 8, seed=2)]
    plain, tuned = build(NETWORK, **options), build(NETWORK, tune=600, **options)
    assert any("--tune raised held-out samples" in note for note in tuned.report["notes"])
    assert fidelity(NETWORK, tuned.data, fresh) > fidelity(NETWORK, plain.data, fresh) + 0.5


@needs_torch
def test_it_is_not_kept_if_it_does_harm(few_steps, monkeypatch):
    monkeypatch.setattr("qcompiler.tuning.blocks._MOST_STEPS", 10)
    monkeypatch.setattr("qcompiler.tuning.blocks._RATES", (20.0, 0.5, 20.0))
    monkeypatch.setattr("qcompiler.tuning.whole._BIAS_RATE", 50.0)
    tuned = build(NETWORK, tune=600)
    assert tuned.data == build(NETWORK).data
    assert any("gained nothing" in note for note in tuned.report["notes"])


@needs_torch
def test_variations_keep_a_picture_s_shape_type_and_range():
    from qcompiler.data.inputs import Input
    from qcompiler.tuning.pictures import varied

    rng, inputs = np.random.default_rng(0), [Input("x", np.dtype(np.uint8), (1, 9, 7, 3), channel_axis=3)]
    first, second = ({"x": rng.integers(20, 200, (1, 9, 7, 3), np.uint8)} for _ in range(2))
    made = np.stack([varied(first, second, inputs, rng)["x"] for _ in range(12)])
    assert (made.shape, made.dtype) == ((12, 1, 9, 7, 3), np.uint8) and made.min() >= 20 and made.max() < 200
    assert len(np.unique(made, axis=0)) > 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": None}, "needs --calib"),
        ({"target": "tflite-fp16"}, "a target that has such scales"),
        ({"tune": 0}, "not above zero"),
        pytest.param({"calibration": samples(NETWORK, 5)}, "needs 8 real samples", marks=needs_torch),
    ],
)
def test_what_cannot_be_tuned_is_a_usage_error(options, message):
    with pytest.raises(qcompiler.UsageError, match=message):
        build(NETWORK, **{"tune": 5} | options)


def test_without_pytorch_it_names_the_extra(monkeypatch):
    monkeypatch.setattr("qcompiler.driver.preflight.find_spec", lambda name: None)
    with pytest.raises(qcompiler.UsageError, match="`torch` extra"):
        build(NETWORK, tune=5)
