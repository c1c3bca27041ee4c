"""An iterable is picked from as a whole, and a metric's data is never cut."""

import itertools

import numpy as np
import pytest

import qcompiler
from qcompiler.data.inputs import Input
from qcompiler.data.reading import read_every_sample, read_samples
from qcompiler.data.streams import LONGEST_GENERATOR
from qcompiler.options.table import Options
from tests.models import build, model

PORTS = [Input("x", np.dtype(np.float32), (1, 2))]
ROWS = np.arange(2400, dtype=np.float32).repeat(2).reshape(-1, 2)
DENSE = model("g (float[1, 2] x) => (float[1, 4] y) { y = MatMul(x, w) }", w=(2, 4))


def loader(**settings):
    data = pytest.importorskip("torch.utils.data")
    return data.DataLoader([(row, 0) for row in ROWS], batch_size=32, **settings)


class Rows:
    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return ROWS[index % len(ROWS)], 0


FORMS = {"generator": lambda: (row for row in ROWS), "DataLoader": loader, "Dataset": Rows}


def numbers(samples):
    return [int(sample["x"][0, 0]) for sample in samples]


@pytest.mark.parametrize("most", [40, 1000])
@pytest.mark.parametrize("form", FORMS)
def test_sorted_data_is_picked_from_end_to_end(tmp_path, form, most):
    samples = read_samples(FORMS[form](), PORTS, Options(), tmp_path, most)
    picked = numbers(samples)
    assert len(set(picked)) == most and picked == sorted(picked) and not samples.warnings
    np.testing.assert_allclose(np.bincount(np.array(picked) // 600), most / 4, rtol=0.35)


def test_a_shuffled_loader_is_read_no_further_than_needed(tmp_path):
    batches = []

    def collate(items):
        batches.append(np.stack([row for row, _ in items]))
        return batches[-1]

    read_samples(loader(shuffle=True, collate_fn=collate), PORTS, Options(), tmp_path, 64)
    assert len(batches) == 2


@pytest.mark.parametrize("form", FORMS)
def test_a_metric_gets_every_sample_in_order(tmp_path, form):
    assert numbers(read_every_sample(FORMS[form](), PORTS, Options(), tmp_path)) == list(range(len(ROWS)))


def test_an_endless_generator_is_not_cut_in_silence(tmp_path):
    result = build(DENSE, calibration=itertools.cycle(ROWS), calib_samples=8, opt_level=1)
    assert any(f"had not ended after {LONGEST_GENERATOR}" in warning for warning in result.warnings)
    with pytest.raises(qcompiler.UsageError, match="had not ended"):
        read_every_sample(itertools.cycle(ROWS), PORTS, Options(), tmp_path)


def test_predict_takes_a_path_and_samples_that_are_alike(tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros((5, 2), np.float32))
    counts = set()

    def metric(predict):
        counts.add(len(predict(str(tmp_path / "zeros.npy"))))
        return 1

    build(DENSE, metric=metric, max_drop=0.1, no_verify=False)
    assert counts == {5}
