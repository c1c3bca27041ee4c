import runpy
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import qcompiler
from qcompiler.cli.main import main
from qcompiler.testing import Conformance
from qcompiler_c import TARGET

PACKAGE = Path(__file__).parents[1]
DIGITS = PACKAGE.with_name("digits")


class TestKernels(Conformance):
    target = TARGET


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The package's entry points, as an installer would record them."""
    group = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]["entry-points"]["qcompiler.backends"]
    info = tmp_path / "qcompiler_c-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: qcompiler-c\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[qcompiler.backends]\n" + "".join(f"{k} = {v}\n" for k, v in group.items()))
    monkeypatch.syspath_prepend(tmp_path)


def test_it_is_listed(installed, capsys):
    assert main(["targets"]) == 0
    assert TARGET.summary in capsys.readouterr().out


def test_the_demo_model_reads_digits_in_c(installed, tmp_path):
    drawing, source = runpy.run_path(str(DIGITS / "drawing.py")), tmp_path / "digits.c"
    pictures, digits = drawing["draw_digits"](150, seed=3)
    inputs = drawing["as_inputs"](pictures)
    qcompiler.compile(
        DIGITS / "digits.onnx", target="c-int8", calibration=list(inputs[:50]), output=source, strict=True
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", source], check=True)
    run = runpy.run_path(str(TARGET.runner.script))["load"](str(source))
    assert np.mean([run({"image": image})["logits"].argmax() for image in inputs[50:]] == digits[50:]) >= 0.9


def test_silu_is_a_table_and_softmax_goes_to_the_host(installed):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[64,3] x) => (float[64,3] y) <float[3,3] w = {1, -1, 0, 0.5, 1, -1, 0, 0.25, 1}> {
            a = MatMul(x, w)  gate = Sigmoid(a)  silu = Mul(a, gate)  shares = Softmax(silu)  y = MatMul(shares, w)
        }""")
    samples = list(np.random.default_rng(0).standard_normal((16, 64, 3), np.float32))
    report = qcompiler.compile(model, target="c-int8-hosted", calibration=samples, fail_under=25).report
    assert report["verified"] and report["device"]["partitions"] == 2
    assert [fallback["name"] for fallback in report["device"]["fallbacks"]] == ["shares"]
