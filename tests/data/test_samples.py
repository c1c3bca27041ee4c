"""Picks are fair to classes, however the data is ordered."""

import numpy as np
import pytest

from qcompiler.data.samples import Samples

ORDERS = {"sorted": np.repeat, "in turns": np.tile}


def labelled(order, classes, each):
    return Samples(tuple(label.item for label in ORDERS[order](np.arange(classes), each)))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("classes", "each"), [(2, 1000), (2, 750), (2, 4000), (3, 1000), (8, 1000), (10, 500), (10, 1000), (100, 20)]
)
def test_the_cap_and_then_the_held_out_pick_meet_the_classes_alike(order, classes, each):
    capped = labelled(order, classes, each).spread(1000)
    np.testing.assert_allclose(np.bincount(list(capped), minlength=classes), 1000 / classes, rtol=0.1, atol=1)
    assert len(set(capped.spread(8))) >= min(classes, 6)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("each", [2, 5, 50])
def test_a_thousand_samples_meet_most_of_a_thousand_classes(order, each):
    assert len(set(labelled(order, 1000, each).spread(1000))) >= 850


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("classes", [2, 3, 4, 8, 10])
@pytest.mark.parametrize("each", [8, 16, 24, 32, 64, 100])
def test_a_few_held_out_samples_are_of_different_classes(order, classes, each):
    count = min(classes * each // 8, 8)
    assert len(set(labelled(order, classes, each).spread(count))) >= min(classes, count, 7)


@pytest.mark.parametrize("period", [2, 3, 8, 10])
def test_a_period_need_not_divide_the_total(period):
    shares = np.bincount(np.array(list(labelled("sorted", period * 1000 + 1, 1).spread(1000))) % period)
    np.testing.assert_allclose(shares, 1000 / period, rtol=0.1)


def test_a_split_loses_nothing_and_keeps_the_order():
    for total in range(20):
        for count in range(22):
            picked, rest = map(list, labelled("sorted", total, 1).split(count))
            assert len(picked) == min(count, total) and sorted(picked + rest) == list(range(total))
            assert picked == sorted(picked) and rest == sorted(rest)
