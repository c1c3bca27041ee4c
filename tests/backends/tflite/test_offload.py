import sys

import pytest

import qcompiler
from qcompiler.backends.tflite.offload import run_compiler


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("print('Could not place it'); print('closing'); exit(3)", "Could not place it"),
        ("exit(3)", "it gave no reason"),
        ("import os; os.kill(os.getpid(), 15)", "it died of SIGTERM"),
    ],
)
def test_a_compiler_that_fails_is_an_error_with_its_cause(script, cause, tmp_path):
    with pytest.raises(qcompiler.CompileError, match=f"It cannot compile the file: {cause}\n.*--no-verify"):
        run_compiler("It", [sys.executable, "-c", script], tmp_path / "model.tflite")
