"""The names that the first release's manual shows. One may go only with an upgrade step in the changelog."""

import importlib
import re
from pathlib import Path

import pytest

import qcompiler
from qcompiler.cli.main import main
from tests.command import classifier, qcompile
from tests.models import samples

NAMES = {
    "qcompiler": """
        CompileError UsageError compile
    """,
    "qcompiler.backend": """
        ONNX_RUNTIME_PASSES XNNPACK_PASSES Array Artifact Builder Chunk CompileError Context Costs FileContents
        FileFormat FileNode FileTensor Graph Node OpRule Options Pass Precision Quant Ratio Replacement Runner Scale
        Scheme Stage Target Tensor Unsupported UsageError Violation Window as_bytes export expressible graph_pass
        integers onnx_files ops read_onnx resampling rewrite standard_passes
    """,
    "qcompiler.testing": """
        Case Conformance Input case weights
    """,
}
FLAGS = """
    --activations --bgr --calib --calib-samples --channels-last --config --dim --disable-pass --dump-ir --eval
    --fail-under --fixed-range --for --help --input-range --input-type --integer-only --io --keep-float --keep-int16
    --keep-int8 --labels --mean --min-sqnr --no-verify --opset --output-type --outputs --passes --pixel-input
    --ranges --report --resize --runtime-version --set-input --shape --std --strict --target --time-passes
    --verify-each --version --weights
"""
PASSES = """
    narrow-ranges equalize-channels smooth-outliers mse-ranges compensate-rounding plan-transformers guard
"""
CHANGELOG = (Path(__file__).parents[1] / "docs/changelog.md").read_text()


def unexplained(promised, present):
    return {name for name in promised.split() if name not in present and f"`{name}`" not in CHANGELOG}


@pytest.mark.parametrize("module", NAMES)
def test_every_name_imports(module):
    found = importlib.import_module(module)
    assert not unexplained(NAMES[module], [name for name in NAMES[module].split() if hasattr(found, name)])


def test_every_flag_is_taken(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert not unexplained(FLAGS, re.findall(r"--[a-z0-9-]+", capsys.readouterr().out))


def test_every_pass_keeps_its_name():
    assert not unexplained(PASSES, [line.split()[0] for line in qcompile("passes -O3").out.splitlines()])


def test_a_program_of_that_release_runs(workspace):
    feeds = samples(classifier(), 32)
    result = qcompiler.compile(
        classifier(),
        target="tflite-int8",
        opt_level=2,
        calibration=iter(feeds),
        keep_float=["conv"],
        metric=lambda predict: float(len(predict(feeds))),
        max_drop=0.01,
    )
    result.save("a.tflite")
    result.save_report("a.json")
    assert Path("a.tflite").read_bytes() == result.data and Path("a.json").is_file()
    assert result.report["outputs"][0]["sqnr_db"] > 20 and isinstance(result.warnings, list)
