import numpy as np

from tests.models import build, fidelity, model


def test_each_row_of_a_table_has_its_own_scale():
    table = np.random.default_rng(0).standard_normal((512, 64)) * np.geomspace(1e-3, 1, 512)[:, None]
    source = model("g (int64[6] ids) => (float[6,64] y) { y = Gather(table, ids) }", table=table)
    data = build(source, "tflite-dynamic").data
    assert len(data) < 0.35 * 4 * table.size
    assert fidelity(source, data) > 40  # on the two quietest rows
