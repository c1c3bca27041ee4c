from tests.support import build, fidelity, model, samples

NARROW = model("g (float[1,4] x) => (float[1,2] y) { y = MatMul(x, w) }", w=(4, 2))


def test_ranges_from_few_values_hold_for_many():
    few, many = samples(NARROW, 24), samples(NARROW, 500, seed=2)
    widened, bare = (build(NARROW, calibration=few, ranges=ranges).data for ranges in ("auto", "minmax"))
    assert fidelity(NARROW, widened, many) > fidelity(NARROW, bare, many) + 5
