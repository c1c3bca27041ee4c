import os

import pytest

import qcompiler
from qcompiler.cli.main import main
from qcompiler.target.registry import load_target, target_names
from tests.models import build, model

RELU = model("m (float[1,4] x) => (float[1,4] y) { y = Relu(x) }")
NO_ROWS = "from qcompiler.backend import *\nTARGET = Target('broken', '', '.bin', {}, standard_passes(), print)"


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    def install(source, name="broken"):
        info, module = tmp_path / "stranger-1.0.dist-info", f"stranger_{abs(hash(tmp_path))}"
        info.mkdir()
        (info / "entry_points.txt").write_text(f"[qcompiler.backends]\n{name} = {module}:TARGET\n")
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    return install


@pytest.mark.parametrize("source", ["import no_such_sdk", "raise SystemExit(3)", "def (", "TARGET = 7", "", NO_ROWS])
def test_a_broken_plugin_is_a_warning_and_breaks_no_other_target(source, plugin, capsys):
    plugin(source)
    assert main(["targets"]) == 0
    listed, warned = capsys.readouterr()
    assert "tflite-int8" in listed and "warning: the plugin for 'broken'" in warned
    assert build(RELU, opt_level=0).data[4:8] == b"TFL3"
    with pytest.raises(qcompiler.CompileError, match="the plugin for 'broken'"):
        build(RELU, "broken")


def test_a_plugin_cannot_take_a_built_in_name(plugin):
    plugin("import no_such_sdk", name="tflite-int8")
    assert load_target("tflite-int8").name == "tflite-int8"


def test_a_plugin_that_is_installed_while_a_program_runs_is_found(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    os.utime(tmp_path, (0, 0))  # the clock may not tick between two changes
    assert "late" not in target_names()
    (info := tmp_path / "late-1.0.dist-info").mkdir()
    (info / "entry_points.txt").write_text("[qcompiler.backends]\nlate = late:TARGET\n")
    assert "late" in target_names()
