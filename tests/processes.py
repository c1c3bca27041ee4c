"""For tests that run the command in a process of its own."""

import os
import sys
import time
import tomllib

import psutil

COMMAND = [sys.executable, "-m", "qcompiler"]
_PLUGIN = """
import os, time
from dataclasses import replace
from pathlib import Path
from qcompiler.backend import Artifact, Runner
from qcompiler.backends.qdq.targets import FLOAT
TARGET = replace({}, name="custom", suffix=".custom")
"""


def plugin(folder, expression, version="1.0"):
    """An environment in which the target `custom` is installed, as this expression."""
    info = folder / "site/custom.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: custom\nVersion: {version}\n")
    (info / "entry_points.txt").write_text("[qcompiler.backends]\ncustom = custom_target:TARGET\n")
    (folder / "site/custom_target.py").write_text(_PLUGIN.format(expression))
    path = [str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


def record_entry_points(package, folder):
    """As an installer would, for a folder that is on the path."""
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    lines = [f"{name} = {value}\n" for name, value in project["entry-points"]["qcompiler.backends"].items()]
    info = folder / f"{package.name}-1.0.dist-info"
    info.mkdir()
    (info / "entry_points.txt").write_text("".join(["[qcompiler.backends]\n", *lines]))


def eventually(condition):
    """Wait for something that must happen. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
