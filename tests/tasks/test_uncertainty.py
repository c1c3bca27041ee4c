"""Estimates and intervals, against labels that are drawn from a calibrated model."""

from dataclasses import replace

import numpy as np
import pytest

from qcompiler.data.samples import Samples
from qcompiler.tasks import Model
from qcompiler.tasks.classify import Classify
from qcompiler.tasks.exam import Exam
from qcompiler.tasks.probabilities import softmax
from qcompiler.tasks.score import Drop
from qcompiler.tasks.scorecard import Scorecard
from qcompiler.tasks.uncertainty import estimated_interval

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 6, (100_000, 1, 10)).astype(np.float32)
LABELS = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(-1)
ERRORS = RNG.normal(size=LOGITS.shape).astype(np.float32)
TASK = Classify(Model([], {"y": list(LOGITS[:8])}, {"y": "Gemm"}, {}, None, [], {}))


def true_drop(noise):
    odds = softmax(LOGITS)
    return 100 * np.mean(
        odds.max(-1) - np.take_along_axis(odds, (LOGITS + noise * ERRORS).argmax(-1)[..., None], -1)[..., 0]
    )


def scored(rows, noise, labelled=False):
    card = Scorecard(Exam(TASK, False, Samples(), [""] * len(rows), 0, list(LABELS[rows]) if labelled else None))
    for row in rows:
        card.add({}, {"y": LOGITS[row]}, {"y": LOGITS[row] + noise * ERRORS[row]})
    return card.score(1.0, 0)


@pytest.mark.parametrize("noise", [0.7, 1.5, 3])
def test_the_estimate_is_near_the_labelled_drop_and_far_below_the_disagreement(noise):
    score = scored(range(400), noise)
    assert score.drop.points == pytest.approx(true_drop(noise), rel=0.4)
    assert score.drop.points < 0.8 * (100 - score.agreement)


@pytest.mark.parametrize("labelled", [False, True])
def test_intervals_hold_the_true_drop_even_on_eight_samples(labelled):
    intervals = [scored(range(start, start + 8), 1.0, labelled).drop.interval for start in range(0, 400, 8)]
    assert np.mean([low <= true_drop(1.0) <= high for low, high in intervals]) >= 0.85


def test_the_samples_that_it_asks_for_do_settle_it():
    count, _ = scored(range(24), 3.0, labelled=True).to_settle
    assert scored(range(40, 40 + 2 * count), 3.0, labelled=True).drop.interval[0] > 1


@pytest.mark.parametrize(
    "labelled, high, estimate, state",
    [(0.2, 1.9, 1.3, "good"), (0, 25, 9, "poor"), (3, 9, 0.2, "good"), (3, 4, 2, "poor"), (0, 0.4, 5, "good")],
)
def test_labels_and_the_estimate_each_make_up_for_the_others_luck(labelled, high, estimate, state):
    drop = Drop(estimate, 80, 1.1, 80, 80 - labelled, (2 * labelled - high, high))
    assert replace(scored(range(8), 0.1), drop=drop).state == state


def test_an_estimate_that_gains_have_cancelled_is_not_certain():
    low, high = estimated_interval(0.0, 0.4, 1.0, 16)
    assert low == 0 and 0.8 < high < 2
