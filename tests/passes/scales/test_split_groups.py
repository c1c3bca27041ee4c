import numpy as np

from tests.models import build, fidelity, model


def test_a_loud_neighbour_in_a_concat_does_not_reach_a_tensors_other_readers():
    source = model(
        """g (float[4,16] x) => (float[4,32] joined, float[4,8] y) {
            quiet = MatMul(x, w)  loud = MatMul(x, big)  joined = Concat<axis=1>(quiet, loud)  y = MatMul(quiet, v)
        }""",
        w=(16, 16),
        big=np.random.default_rng(1).standard_normal((16, 16)) * 4,
        v=(16, 8),
    )
    shared, split = (fidelity(source, build(source, passes=[name]).data) for name in ("check", "split-scale-groups"))
    assert shared < 20 < 30 < split
