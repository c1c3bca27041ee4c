import pytest

import qcompiler
from tests.command import classifier
from tests.models import build, codes, model, run_onnx, samples


def test_skipping_a_required_pass_is_not_called_a_bug():
    proto = model("g (float[1, 2, 4, 4] x) => (float[1, 2, 1, 1] y) { y = GlobalAveragePool(x) }")
    with pytest.raises(qcompiler.CompileError, match="cannot run under --disable-pass legalize"):
        build(proto, disable_pass="legalize")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("study-outputs", {}),
        ("check", {}),
        ("calibrate", {}),
        ("avoid-dynamic-sizes", {}),
        ("reach-goals", {"min_sqnr": 30, "no_verify": False}),
        ("plan-by-selector", {"keep_float": "conv"}),
        ("plan-fixed-range", {"fixed_range": "float"}),
        ("choose-ranges", {"ranges": "percentile"}),
        ("require-integers", {"integer_only": True}),
        ("guard", {"passes": "guard"}),
    ],
)
def test_a_pass_that_something_needs_cannot_be_disabled(name, options):
    with pytest.raises(qcompiler.UsageError, match=r"--disable-pass.* (needs|forbids)"):
        build(classifier(), disable_pass=name, **options)


def test_a_pass_that_nothing_needs_can():
    assert build(classifier(), disable_pass=["reach-goals", "plan-by-selector"]).data == build(classifier()).data


def test_an_option_with_nothing_to_act_on_is_named():
    notes = build(classifier(), "tflite-fp32", ranges="mse", weights="per-tensor").report["notes"]
    assert [note.split()[0] for note in notes if "has no effect" in note] == ["--ranges", "--weights"]


def test_a_metric_gates_a_float_target():
    def is_exact(predict):
        return predict(samples(classifier(), 1))[0]["y"].tobytes() == exact

    exact = run_onnx(classifier(), samples(classifier(), 1))[0]["y"].tobytes()
    with pytest.raises(qcompiler.CompileError, match=r"max_drop=0.5 .* is not met"):
        build(classifier(), "tflite-fp16", metric=is_exact, max_drop=0.5, no_verify=False)


def test_keep_float_spares_weights_from_half_precision():
    plain, spared = (build(classifier(), "tflite-fp16", keep_float=nodes).data for nodes in ([], ["conv"]))
    assert (codes(plain).count("DEQUANTIZE"), codes(spared).count("DEQUANTIZE")) == (2, 1)
