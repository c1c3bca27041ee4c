import re

import numpy as np
import pytest

from qcompiler import UsageError
from tests.command import detector
from tests.models import build, model, run, run_onnx, samples, tflite_operators, worst_sqnr


@pytest.mark.parametrize("target", ["tflite-int8", "tflite-uint8", "tflite-micro", "onnx-qdq"])
def test_boxes_and_scores_keep_their_own_scales_and_only_their_join_is_float(target):
    proto = detector()
    result, feeds = build(proto, target, int8_only=True), samples(proto, 8, seed=2)
    wanted, actual = (
        [{"y": y["y"][:, 4:]} for y in side] for side in (run_onnx(proto, feeds), run(result.data, feeds))
    )
    assert worst_sqnr(wanted, actual) > 25
    inside = [node for node in result.report["nodes"] if node["sources"]]
    assert [node["op"] for node in inside if node["precision"] not in ("int8", "uint8")] == ["Concat"]


def test_a_note_names_the_cut_that_leaves_no_float_op_and_how_to_join_its_parts():
    proto, feeds = detector(), samples(detector(), 2, seed=2)
    whole = build(proto, int8_only=True)
    cut, axis = re.search(r"--outputs (\S+) writes them apart.* axis (\d)", "\n".join(whole.report["notes"])).groups()
    apart = build(proto, int8_only=True, outputs=cut)
    assert {node["precision"] for node in apart.report["nodes"]} == {"int8"}
    joined = [{"y": np.concatenate([y[name] for name in cut.split(",")], int(axis))} for y in run(apart.data, feeds)]
    assert worst_sqnr(run_onnx(proto, feeds), joined) > 25


def test_what_integer_only_puts_in_int16_stays_in_int8():
    proto = model("g (float[4, 16] x) => (float[4, 16] y) { y = LayerNormalization(x, gain) }", gain=(16,))

    def types(**options):
        return {t["type"] for op in tflite_operators(build(proto, **options).data) for t in op["outputs"]}

    assert "int16" in types(integer_only=True) and "int16" not in types(int8_only=True)


@pytest.mark.parametrize("options", [{"keep_int16": "y"}, {"target": "tflite-int16x8"}, {"target": "tflite-fp16"}])
def test_it_refuses_what_would_need_more_bits(options):
    with pytest.raises(UsageError, match="--int8-only"):
        build(detector(), int8_only=True, **options)
