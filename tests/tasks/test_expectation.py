"""A detector's estimated loss counts what noise costs on average, and not the near ties that it flips."""

import numpy as np
import pytest

from qcompiler.tasks import Model
from qcompiler.tasks.detection.detect import Detect
from tests.tasks.test_heads import ANCHORS, CENTRED, FORMS, SCORES, SIZE, head_of, table


def estimate(source, file):
    task = Detect(Model([], {"y": [source.T[None]]}, {}, {}, SIZE, [], {}))
    wanted, actual = (task.head.read({"y": rows.T[None]}, SIZE) for rows in (source, file))
    return task.total_expected([task.expect(wanted, wanted)]) - task.total_expected([task.expect(actual, wanted)])


def with_a_neighbour(overlap, score):
    """The surest object has a second box, a little narrower."""
    rows = table(CENTRED, SCORES)
    rows[ANCHORS[0] + 1] = [*CENTRED[ANCHORS[0]] * [1, 1, overlap, 1], 0, 0, score]
    return rows


@pytest.mark.parametrize("form", ["yolov8", "yolov8 cut in two", "yolov5", "yolox", "ssd"])
def test_anchors_lie_on_a_grid(form):
    assert head_of(FORMS[form]).on_a_grid


def test_rows_that_change_places_lose_nothing():
    source, file = (np.random.default_rng(seed).permutation(table(CENTRED, SCORES)) for seed in (0, 1))
    assert estimate(source, file) == 0


@pytest.mark.parametrize(
    ("first", "second"), [((0.699, 0.8), (0.701, 0.8)), ((0.8, 0.899), (0.8, 0.901))], ids=["suppressed", "survivor"]
)
def test_a_near_tie_costs_little_whichever_way_it_flips(first, second):
    one, other = with_a_neighbour(*first), with_a_neighbour(*second)
    assert abs(estimate(one, other)) < 0.2 and abs(estimate(other, one)) < 0.2


def test_shifted_boxes_lost_scores_and_false_alarms_all_cost():
    source = table(CENTRED, SCORES)
    whole, shifted, alarmed = estimate(source, table(CENTRED, 0 * SCORES)), source.copy(), source.copy()
    shifted[:, 0] += 0.1 * CENTRED[:, 2]
    alarmed[90:94, 5] = 0.95
    assert whole > 40
    assert 0.1 * whole < estimate(source, shifted) < 0.6 * whole < estimate(source, alarmed) < whole
    assert estimate(source, table(CENTRED, 0 * SCORES + 0.5)) == pytest.approx(whole, abs=1)


def test_rows_that_a_filter_left_are_matched_by_overlap():
    rows = table(CENTRED, SCORES)
    examples = {"y": [rows.T[None], rows[5:].T[None]]}
    assert not Detect(Model([], examples, {}, {}, SIZE, [], {})).head.on_a_grid
    assert estimate(rows, rows[5:]) == 0
