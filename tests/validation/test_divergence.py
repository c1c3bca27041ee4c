"""A kernel's bug is blamed on its backend, and quantization noise is not."""

from dataclasses import replace

import pytest

import qcompiler
from qcompiler.backend import Precision, load_target
from qcompiler.report.compilation import Compilation
from tests.command import detector
from tests.models import build, model
from tests.small_npu import TARGET, with_bug

NET = model(
    """g (float[1,3,8,10] x) => (float[1,5] y) {
        first = Conv(x, w)
        bent = Tanh(first)
        padded = Conv <pads = [2, 0, 0, 2]> (bent, v)
        again = Conv <pads = [2, 0, 0, 2]> (padded, v)
        flat = Flatten(again)
        y = Gemm <transB = 1> (flat, u)
    }""",
    w=(4, 3, 1, 1),
    v=(4, 4, 3, 3),
    u=(5, 320),
)
PADS_SWAPPED = "top, left, bottom, right =", "bottom, right, top, left ="


def verified(target, proto=NET, **options):
    return build(proto, target, no_verify=False, **options)


def test_a_sound_backend_is_not_blamed():
    assert verified(TARGET).warnings == []


def test_noise_is_not_blamed_on_the_backend():
    rules = {**TARGET.rules, "Sigmoid": TARGET.rules["Tanh"]}
    simulated = replace(load_target("onnx-qdq"), name="strangers", rules=rules, ladder=(), integer_only=True)
    with pytest.raises(qcompiler.CompileError, match="RUINED") as caught:
        verified(simulated, detector())
    assert "disagrees" not in str(caught.value)
    assert "--keep-int16" not in str(caught.value)  # which this target would refuse


def test_a_ruined_file_names_the_first_wrong_op_and_no_flag(tmp_path):
    with pytest.raises(qcompiler.CompileError) as caught:
        verified(with_bug(tmp_path, *PADS_SWAPPED))
    message = str(caught.value)
    assert "the runtime (its simulator) disagrees with qcompiler's simulation" in message
    assert "first part at 'padded' (Conv)" in message and "then at 1 more op (Conv)" in message
    assert "the plugin for 'small-npu'" in message
    assert not [word for word in ("--keep", "--min-sqnr", "Float ops", "bug in qcompiler") if word in message]


def test_a_file_that_is_only_worse_than_it_should_be_warns(tmp_path):
    target = with_bug(tmp_path, "np.tanh(x)", "np.tanh(0.93 * x)")
    (warning,) = verified(target).warnings
    assert warning.startswith("the runtime") and "'bent' (Tanh), whose Tanh kernel is off by" in warning


def test_a_fault_that_hides_when_every_tensor_is_read_out_is_still_told(tmp_path):
    def emit(graph, context):  # as a fusion would, which an output in between prevents
        graph = graph.copy()
        for node in graph.nodes:
            if node.op == "Tanh" and not node.output.exported:
                node.op = "Relu"
        return TARGET.emit(graph, context)

    warnings = verified(replace(TARGET, emit=emit), fail_under=-1000).warnings
    assert "No op could be shown to be wrong on its own" in warnings[-1]


def test_no_rescue_hides_a_plugins_bug(tmp_path, monkeypatch):
    rules = {op: replace(rule, precisions=rule.precisions | {Precision.FLOAT}) for op, rule in TARGET.rules.items()}
    mixed = replace(TARGET, rules=rules, ladder=(Precision.FLOAT,), integer_only=False)
    target = with_bug(tmp_path, "np.tanh(x)", 'np.tanh(-x if step["output"]["grid"] else x)', mixed)
    assert verified(target, keep_float="bent").warnings == []
    with pytest.raises(qcompiler.CompileError, match=r"first part at 'bent' \(Tanh\)"):
        verified(target)

    # A user cannot mend a runtime that we chose, so there the rescue runs, and says why it had to.
    monkeypatch.setattr(Compilation, "blames_plugin", False)
    notes = verified(target).report["notes"]
    assert any(note.startswith("before the rescue") and "'bent' (Tanh)" in note for note in notes)
