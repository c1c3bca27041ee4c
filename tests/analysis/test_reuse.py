import numpy as np

from qcompiler.analysis.reuse import read_statistics, reusing_statistics
from tests.models import build, model, samples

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


def test_stored_statistics_are_read_unless_they_are_altered(tmp_path):
    fresh = compiled(tmp_path)
    (file,) = tmp_path.iterdir()
    inode = file.stat().st_ino
    assert compiled(tmp_path) == fresh and file.stat().st_ino == inode
    with np.load(file) as archive:
        wider = {name: value * 2 if name.endswith(".high") else value for name, value in archive.items()}
    for arrays in (wider, {name: value for name, value in wider.items() if name != "checksum"}):
        np.savez(file, **arrays)
        assert compiled(tmp_path) == fresh
    assert read_statistics(file) and not read_statistics(file.rename(tmp_path / "other.npz"))


def test_no_flipped_bit_changes_the_statistics(tmp_path):
    compiled(tmp_path)
    (file,) = tmp_path.iterdir()
    whole, sound = file.read_bytes(), repr(read_statistics(file))
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        file.write_bytes(damaged)
        assert repr(read_statistics(file, sealed=True)) in (sound, "None")
