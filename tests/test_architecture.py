"""What may import what, and the names that users may rely on."""

import ast
import importlib
import re
from pathlib import Path

import pytest

from qcompiler import Result
from qcompiler._options import SPECS, option_name
from qcompiler._registry import target_names
from qcompiler.cli.parsing import COMMANDS

ROOT = Path(__file__).parents[1]
PASSES, BACKENDS, FACADE = "qcompiler.passes", "qcompiler.backends", "qcompiler.backend"
# Removing a name breaks users, and adding one is a promise: change these on purpose.
PUBLIC = {
    "qcompiler": "CompileError Result UsageError __version__ compile",
    "qcompiler.testing": "Case Conformance Input case weights",
    FACADE: """
        ONNX_RUNTIME_PASSES XNNPACK_PASSES Array Artifact Builder Chunk CompileError Context Costs FileContents
        FileFormat FileNode FileTensor Graph Node OpRule Options Pass Precision Quant Ratio Replacement Runner Scale
        Scheme Stage Target Tensor Unsupported UsageError Violation Window as_bytes export expressible graph_pass
        integers onnx_files ops read_onnx resampling rewrite standard_passes
    """,
    "qcompiler.ir.ops": """
        CLAMPS OUTPUT_CHANNEL_AXIS OWN REDUCTIONS clamp_bounds data_tensors is_depthwise is_heavy reduced_axes
        slice_ranges
    """,
    "qcompiler.ir.integers": "copied_axes is_position",
    "qcompiler.ir.resampling": "given_scales named_axes resized_axes source_positions",
}
_DATA = "--calib --eval --calib-samples --mean --std --bgr --resize --input-range"
_INTERFACE = "--shape --dim --set-input --outputs --channels-last --pixel-input"
FLAGS = {
    "compile": f"""
        {_DATA} {_INTERFACE} --config -q --quiet --version -o --output --target -O --opt-level --report --io
        --input-type --output-type --for --labels --runtime-version --opset --weights --activations --ranges
        --fixed-range --keep-float --keep-int16 --keep-int8 --integer-only --min-sqnr --fail-under --strict --passes
        --disable-pass --dump-ir --verify-each --time-passes --no-verify
    """,
    "inspect": "-q --quiet --strict",
    "compare": f"{_DATA} {_INTERFACE} --fail-under --strict",
    "bench": "--threads --runs --shape --dim",
    "build": "-j --jobs --timeout --cache-dir --share-cache --no-cache --summary --junit --scheduler -q --quiet",
    "targets": "",
    "passes": "--target -O --opt-level",
}
TARGETS = """
    onnx onnx-qdq onnx-qdq-qnn onnx-qdq-tensorrt tflite-dynamic tflite-ethos-u tflite-fp16 tflite-fp32 tflite-int16x8
    tflite-int8 tflite-micro tflite-uint8
"""


def imports(folder):
    """Each file under a folder, with each name of the project that it imports."""
    found = []
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found += [(file.relative_to(ROOT).as_posix(), prefix + alias.name) for alias in node.names]
    assert found
    return [(file, name) for file, name in found if within(name, "qcompiler")]


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def test_the_core_reaches_passes_in_few_places_and_backends_never():
    assert {file for file, name in imports("qcompiler") if within(name, PASSES)} == {
        "qcompiler/backend.py",
        "qcompiler/_driver.py",
        "qcompiler/report/advice.py",
        "qcompiler/report/compilation.py",
    }
    assert [pair for pair in imports("qcompiler") if within(pair[1], BACKENDS, FACADE)] == []


def test_the_ir_needs_only_errors_and_limits():
    allowed = ("qcompiler.ir", "qcompiler._errors", "qcompiler._limits")
    assert [pair for pair in imports("qcompiler/ir") if not within(pair[1], *allowed)] == []


def test_only_the_command_line_imports_it():
    files = {file for file, name in imports("qcompiler") if within(name, "qcompiler.cli")}
    assert {file for file in files if not file.startswith("qcompiler/cli/")} == {"qcompiler/__main__.py"}


def test_passes_know_no_backend():
    assert [pair for pair in imports("passes") if within(pair[1], BACKENDS, FACADE, "qcompiler.cli")] == []


@pytest.mark.parametrize("backend", sorted(init.parent.name for init in ROOT.glob("backends/*/__init__.py")))
def test_a_backend_uses_only_the_public_api(backend):
    allowed = (f"{BACKENDS}.{backend}", *(f"{FACADE}.{name}" for name in importlib.import_module(FACADE).__all__))
    assert [pair for pair in imports(f"backends/{backend}") if not within(pair[1], *allowed)] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_surface_is_pinned(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, each) for each in module.__all__)


@pytest.mark.parametrize("command", ["compile", *COMMANDS])
def test_the_flags_are_pinned(command):
    parser = importlib.import_module(f"qcompiler.cli.{command}").make_parser()
    assert set(parser._option_string_actions) == {"-h", "--help", "-v", "--verbose", *FLAGS[command].split()}


def test_each_flag_is_a_keyword_and_a_config_key():
    flags = {flag for flag in FLAGS["compile"].split() if flag.startswith("--")} - {"--config", "--quiet", "--version"}
    assert {option_name(flag.removeprefix("--").replace("-", "_")) for flag in flags} == set(SPECS)
    assert all(map(option_name, ["calibration", "evaluation", "for_", "example_inputs", "metric", "max_drop"]))


def test_a_result_keeps_its_members_and_no_target_goes():
    assert {name for name in vars(Result) if name[0] != "_"} == {"data", "report", "warnings", "save", "save_report"}
    assert set(TARGETS.split()) <= set(target_names())


def source_text(*folders):
    return "\n".join(file.read_text() for folder in folders for file in (ROOT / folder).rglob("*.py"))


@pytest.mark.parametrize("module", ["ops", "integers", "resampling"])
def test_backends_use_only_the_public_part_of_a_module(module):
    used = set(re.findall(rf"(?<![\w.]){module}\.(\w+)", source_text("backends", "examples/backend")))
    assert used <= set(PUBLIC[f"qcompiler.ir.{module}"].split())


def test_every_mark_on_a_node_is_documented():
    found = re.findall(r'attrs(?:\.get\(|\[)"(_\w+)"|[(,] ?(_[a-z_]+)=', source_text("qcompiler", "passes", "backends"))
    documented = re.findall(r"^\| `(_\w+)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert {read or passed for read, passed in found} == set(documented)
