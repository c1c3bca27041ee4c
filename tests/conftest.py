import os

import pytest

import qcompiler  # noqa: F401 (before a test imports ONNX Runtime, so that its telemetry is off)

os.environ["QCOMPILER_CACHE"] = "off"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty folder, as the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
