"""One backend that asks for everything at once, and its partitions on the real runners."""

import ast
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qcompiler import CompileError, backend
from qcompiler.backend import Artifact, Linker
from qcompiler.testing import Conformance
from tests.backends import shift_npu
from tests.backends.shift_npu import FREE, SHIFTS
from tests.models import model, samples
from tests.targets import compiled

DETECTOR = model(
    """g (float[1,3,16,16] x) => (float[1,64,3] scores, float[1,4,8,8] boxes) {
        a = Conv <pads = [2, 2, 2, 2], strides = [2, 2]> (x, stem, bias)
        gate = Sigmoid(a)
        silu = Mul(a, gate)
        pooled = MaxPool <kernel_shape = [5, 5], pads = [2, 2, 2, 2]> (silu)
        mixed = LRN <size = 3> (silu)
        joined = Concat <axis = 1> (silu, pooled, mixed)
        boxes = Conv(joined, box_head)
        logits = Conv(joined, class_head)
        last = Transpose <perm = [0, 2, 3, 1]> (logits)
        rows = Reshape(last, shape)
        scores = Softmax(rows)
    }""",
    stem=(10, 3, 5, 5),
    bias=(10,),
    box_head=(4, 30, 1, 1),
    class_head=(3, 30, 1, 1),
    shape=[1, 64, 3],
)


def between_layers(nodes, **constants):
    text = f"g (float[1,8,6,6] x) => (float[] y) {{ a = Conv(x, w)  {nodes}  y = Conv(h, w) }}"
    return model(text, w=(8, 8, 1, 1), **constants)


def worst(result):
    return min(output["sqnr_db"] for output in result.report["outputs"])


def fallbacks(result):
    return {each["name"]: each["reason"] for each in result.report["device"]["fallbacks"]}


def files(result):
    with zipfile.ZipFile(io.BytesIO(result.data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


class TestKernels(Conformance):
    target = SHIFTS


@pytest.fixture(scope="module")
def detector():
    return compiled(DETECTOR, SHIFTS, no_verify=False)


def test_it_is_short_and_uses_only_public_names():
    texts = [file.read_text() for file in Path(shift_npu.__file__).parent.glob("*.py")]
    assert sum(len(text.splitlines()) for text in texts) < 200
    imports = [node for text in texts for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    (ours,) = (node for node in imports if node.module.startswith("qcompiler"))
    assert ours.module == "qcompiler.backend" and {alias.name for alias in ours.names} <= set(backend.__all__)


def test_the_whole_is_verified_and_shifts_cost_less_than_a_bit(detector):
    assert detector.report["verified"]
    assert worst(detector) > max(worst(compiled(DETECTOR, FREE, no_verify=False)) - 6, 20)


def test_the_device_gets_only_what_its_hardware_has(detector):
    parts = [json.loads(data) for name, data in files(detector).items() if name.endswith(SHIFTS.suffix)]
    steps = [step for part in parts for step in part["steps"]]
    scales = np.hstack([each["scale"] for part in parts for each in part["tensors"].values() if each["scale"]])
    assert set(np.frexp(scales)[0]) == {0.5}
    assert {tuple(step["window"]["kernel"]) for step in steps if "window" in step} == {(1, 1), (3, 3)}
    assert [step["op"] for step in steps].count("Table") == 1


def test_each_fallback_is_reported_under_its_source_name(detector):
    manifest = json.loads(files(detector)["manifest.json"])
    assert [part["on"] for part in manifest["partitions"]] == ["device", "host", "device", "host"]
    assert detector.report["device"]["partitions"] == 2
    assert list(fallbacks(detector)) == ["mixed", "scores"]
    assert "no kernel for Softmax" in fallbacks(detector)["scores"]


def test_strict_fails_on_a_fallback_and_integer_only_refuses_it():
    proto = between_layers("h = Softmax <axis = 1> (a)")
    with pytest.raises(CompileError, match=r"--strict: shift-npu leaves 1 op to the host: 'h' \(Softmax\)"):
        compiled(proto, SHIFTS, opt_level=0, no_verify=False, strict=True)
    with pytest.raises(CompileError, match=r"cannot run in integers only:\n  'h' \(Softmax\): .* no kernel"):
        compiled(proto, SHIFTS, opt_level=0, integer_only=True)


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        ("h = Relu(a)", {}, {}),
        ("h = Conv <pads = [3, 3, 3, 3]> (a, wide)", {}, {}),
        ("h = MaxPool <kernel_shape = [4, 4], dilations = [1, 2], pads = [1, 3, 1, 3]> (a)", {}, {"h": "at most 3"}),
        ("h = LayerNormalization(a, gain)", {}, {"h": "no kernel for LayerNormalization"}),
        ("s = Softmax(a)  r = Relu(s)  h = Softmax(r)", {}, {"s": "no kernel", "r": "float", "h": "no kernel"}),
        ("s = Sigmoid(a)  h = Mul(a, s)", {"keep_float": ["s"]}, {"s": "--keep-float s", "h": "--keep-float s"}),
        ("c = Conv(a, w)  h = Relu(c)", {"keep_float": ["c", "h"]}, {"c": "--keep-float c", "h": "--keep-float h"}),
    ],
)
def test_an_op_goes_to_the_host_whole_and_only_for_a_reason(nodes, options, expected):
    found = fallbacks(compiled(between_layers(nodes, wide=(8, 8, 7, 7), gain=(6,)), SHIFTS, opt_level=1, **options))
    assert list(found) == list(expected)
    assert all(expected[name] in reason for name, reason in found.items())


@pytest.mark.parametrize("host", ["onnx", "tflite-fp32"])
def test_the_host_runs_control_flow_integers_and_dynamic_sizes(host):
    proto = model(
        """g (float[1,8,6,6] x, float[n,6] extra) => (float[1,8,6,6] y, float[n,6] z, int64[1,1,6,6] best) {
            a = Conv(x, w)
            total = ReduceSum <keepdims = 0> (extra)
            positive = Greater(total, zero)
            h = If(positive) <then_branch = t () => (float[] r) { r = Conv(a, w) },
                              else_branch = e () => (float[] s) { s = Neg(a) }>
            y = Conv(h, w)
            z = Tanh(extra)
            index = ArgMax <axis = 1> (x)
            best = Add(index, index)
        }""",
        w=(8, 8, 1, 1),
        zero=0.0,
    )
    result = compiled(proto, replace(SHIFTS, host=host), opt_level=1, no_verify=False, calibration=samples(proto, 16))
    assert result.report["verified"] and worst(result) > 22
    assert {"h", "z", "best"} <= fallbacks(result).keys() and not {"a", "y"} & fallbacks(result).keys()


def test_a_backend_can_link_the_partitions_itself():
    def link(partitions, graph):
        sides = [(part.on_host, part.suffix, len(part.artifact.chunks) > 0) for part in partitions]
        return Artifact([json.dumps(sides).encode()])

    target = replace(SHIFTS, linker=Linker(".bin", link))
    on_device, on_host = [False, ".npu.json", True], [True, ".float.onnx", True]
    result = compiled(between_layers("h = Softmax(a)"), target, opt_level=0)
    assert json.loads(result.data) == [on_device, on_host, on_device]


def test_a_host_must_be_a_float_target():
    with pytest.raises(CompileError, match="cannot have tflite-int8 as its host"):
        compiled(DETECTOR, replace(SHIFTS, host="tflite-int8"))
