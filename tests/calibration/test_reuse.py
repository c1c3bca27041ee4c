import numpy as np

from qcompiler.calibration.reuse import reusing_statistics
from tests.support import build, model, samples

TEXT = "g (float[1,8] x) => (float[1,8] y) { a = MatMul(x, w) y = Tanh(a) }"
PROTO = model(TEXT, w=(8, 8))


def compiled(folder, proto=PROTO, toolchain="one", **options):
    with reusing_statistics(folder, toolchain):
        return build(proto, opt_level=1, **options).data


def test_statistics_are_shared_only_where_graph_data_and_toolchain_are_the_same(tmp_path):
    assert compiled(tmp_path) == compiled(tmp_path) == build(PROTO, opt_level=1).data
    compiled(tmp_path, weights="per-tensor")
    assert len(list(tmp_path.iterdir())) == 1
    compiled(tmp_path, calibration=samples(PROTO, 32, seed=5))
    compiled(tmp_path, model(TEXT, w=np.eye(8)))
    compiled(tmp_path, toolchain="two")
    assert len(list(tmp_path.iterdir())) == 4


def test_stored_statistics_are_read_unless_they_are_damaged_or_newer(tmp_path):
    fresh = compiled(tmp_path)
    (file,) = tmp_path.iterdir()
    with np.load(file) as archive:
        wider = {name: value * 2 if name.endswith(".high") else value for name, value in archive.items()}
    np.savez(file, **wider)
    assert compiled(tmp_path) != fresh
    np.savez(file, **wider | {"version": 2})
    assert compiled(tmp_path) == fresh
    file.write_bytes(file.read_bytes()[:100])
    assert compiled(tmp_path) == fresh
