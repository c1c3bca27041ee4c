"""No process of ours leaves ONNX Runtime's device id or event queue behind. All run without a network."""

import os
import subprocess
import sys

import pytest

from tests.batch.support import project
from tests.processes import COMMAND

OFFLINE = ["unshare", "--map-root-user", "--net"]
COMPILE = "qcompiler.compile('models/a.onnx', target='onnx')"


@pytest.fixture
def left_at_home(tmp_path):
    if sys.platform != "linux" or subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("the network cannot be taken away here")
    project(tmp_path, '[[job]]\nmodel = "models/a.onnx"\ntarget = "onnx"')
    (home := tmp_path / "home").mkdir()
    # ONNX Runtime is silent by itself where it sees signs of CI, so next to nothing is inherited.
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ} | {"HOME": str(home)}

    def run(*command):
        subprocess.run([*OFFLINE, *command], cwd=tmp_path, env=env, check=True)
        return [path.name for path in home.rglob("*") if path.is_file()]

    return run


@pytest.mark.parametrize("words", ["models/a.onnx --target onnx", "bench models/a.onnx --runs 1", "build jobs.toml"])
def test_a_command_leaves_nothing(left_at_home, words):
    assert left_at_home(*COMMAND, *words.split()) == []


def test_a_program_leaves_nothing_even_if_it_resets_its_environment(left_at_home):
    program = f"import os, qcompiler, onnxruntime; del os.environ['ORT_DISABLE_TELEMETRY']; {COMPILE}"
    assert left_at_home(sys.executable, "-c", program) == []


def test_children_leave_nothing_after_the_caller_imported_the_runtime(left_at_home):
    program = "import os; home = os.environ['HOME']; os.environ['HOME'] = os.getcwd(); import onnxruntime; "
    assert left_at_home(sys.executable, "-c", f"{program}os.environ['HOME'] = home; import qcompiler; {COMPILE}") == []
