from dataclasses import replace

import numpy as np
import pytest

from qcompiler.driver.searches.losses import Losses
from qcompiler.quantization.frontier import Frontier
from tests.models import build, codes, fidelity, model, samples


def gated_classifier():
    """Nearly all its time goes to a SiLU whose channels differ 300 times, so equalizing them is dear."""
    rng, loudness = np.random.default_rng(0), np.geomspace(30, 0.1, 8).reshape(8, 1, 1, 1)
    return model(
        """g (float[1,3,64,64] x) => (float[1,10] logits) {
            t = Conv(x, first)  s = Sigmoid(t)  a = Mul(t, s)
            d = Conv<group=8, strides=[16,16]>(a, second)  flat = Flatten(d)  logits = MatMul(flat, third)
        }""",
        first=rng.standard_normal((8, 3, 1, 1)) * loudness,
        second=rng.standard_normal((8, 1, 3, 3)) / loudness,
        third=rng.standard_normal((128, 10)) / 4,
    )


def test_a_file_that_misses_its_task_is_equalized_at_a_price_that_can_be_declined():
    source, options = gated_classifier(), {"int8_only": True, "no_verify": False, "task": "classify"}
    paid = build(source, verify_each=True, **options)
    (note,) = (note for note in paid.report["notes"] if note.startswith("more channels were equalized"))
    declined = build(source, max_drop=float(note.split("--max-drop ")[1].split()[0]), **options)
    assert "% in time" in note and codes(paid.data).count("MUL") > codes(declined.data).count("MUL")
    assert paid.report["task"]["drop"] < 1 < declined.report["task"]["drop"]
    assert fidelity(source, paid.data) > fidelity(source, declined.data) + 10


def test_room_for_luck_does_not_leave_most_layers_in_float():
    """Its noise is spread evenly over six layers, so only raising nearly all would give the margin."""
    layers = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(6))
    turns = {f"w{i}": np.linalg.qr(np.random.default_rng(i).standard_normal((64, 64)))[0] * 1.3 for i in range(6)}
    source = model(f"g (float[1,64] t0) => (float[1,64] t6) {{ {layers} }}", **turns)
    options = {"no_verify": False, "task": "classify", "opt_level": 1, "calibration": samples(source, 12)}
    estimate = build(source, **options).report["task"]["drop"]
    report = build(source, max_drop=1.05 * estimate, **options).report
    assert report["task"]["drop"] <= 1.05 * estimate
    assert sum(node["precision"] != "float" for node in report["nodes"] if node["op"] == "MatMul") >= 3


@pytest.mark.parametrize(("node", "kept"), [("y", False), ("t", True)])
def test_a_raise_stays_only_if_the_runtime_shows_a_gain(node, kept, monkeypatch):
    """The estimate is made to favour one node. Only the first has much to gain."""
    source = model(
        "g (float[1,4,8,8] x) => (float[1,4,4,16] y) { t = Conv(x, w)  y = Reshape(t, shape) }",
        w=(4, 4, 1, 1),
        shape=[1, 4, 4, 16],
    )

    def favour(frontier: Frontier):
        raised = frozenset(each for each in frontier.raised_to if each.name == node)
        return replace(frontier.evaluate(raised), noise=0.0)

    monkeypatch.setattr("qcompiler.passes.guard.guard.unasked_plan", favour)
    result = build(source, no_verify=False, calibration=samples(source, 16))
    assert any("mixed precision raised" in note for note in result.report["notes"]) == kept


def test_a_gain_that_one_sample_makes_is_not_sure():
    base = np.random.default_rng(0).uniform(1, 3, (12, 1))
    lucky = base * np.where(np.arange(12) == 0, 0.01, 1.02)[:, None]
    usual, lucky, steady = (Losses(noise, None) for noise in (base, lucky, base * 0.97))
    assert lucky.gains_on(usual) and not lucky.surely_gains_on(usual)
    assert steady.surely_gains_on(usual) and not usual.gains_on(steady)


def test_less_noise_is_no_sure_gain_if_the_task_loses():
    noise = np.ones((12, 1))
    assert not Losses(noise / 2, lambda some: 2.0).surely_gains_on(Losses(noise, lambda some: 1.0))
    assert Losses(noise, lambda some: 1.0).surely_gains_on(Losses(noise / 2, lambda some: 2.0))


def test_o3_does_not_trade_the_rescue_s_samples_for_nothing():
    source, options = gated_classifier(), {"int8_only": True, "no_verify": False, "task": "classify"}
    rescued, searched = (build(source, opt_level=level, **options) for level in (2, 3))
    assert any("the search kept wider equalization" in note for note in searched.report["notes"])
    assert fidelity(source, searched.data) >= fidelity(source, rescued.data)
