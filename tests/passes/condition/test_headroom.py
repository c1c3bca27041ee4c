from tests.models import build, fidelity, model, samples

NARROW = model("g (float[1,4] x) => (float[1,2] y) { y = MatMul(x, w) }", w=(4, 2))


def test_ranges_from_few_values_hold_for_many():
    few, many = samples(NARROW, 24), samples(NARROW, 500, seed=2)
    widened, bare = (build(NARROW, calibration=few, ranges=ranges).data for ranges in ("auto", "minmax"))
    assert fidelity(NARROW, widened, many) > fidelity(NARROW, bare, many) + 5


def test_ranges_from_few_samples_hold_for_louder_ones():
    wide = model("g (float[1,8,32,32] x) => (float[1,8,32,32] y) { y = Conv(x, w) }", w=(8, 8, 1, 1))
    few, louder = samples(wide, 3), [{"x": 1.5 * sample["x"]} for sample in samples(wide, 4, seed=2)]
    widened, bare = (build(wide, calibration=few, disable_pass=off).data for off in ([], "widen-sparse-ranges"))
    assert fidelity(wide, widened, louder) > fidelity(wide, bare, louder) + 5
