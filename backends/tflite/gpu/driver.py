"""Asking the accelerator, in a child process, whether it works here and what it takes of a file."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

from qcompiler.backend import Artifact, Runner
from qcompiler.backends.tflite.offload import on_disk
from qcompiler.backends.tflite.program import Operator, Slot, Subgraph
from qcompiler.backends.tflite.writer import serialize

_SCRIPT = Path(__file__).with_name("accelerator.py")
_MOST_SECONDS = 1800


def loading_log(artifact: Artifact, whole: bool = False) -> str | None:
    """What the accelerator says as it loads this file, or None if it fails to. With `whole`, the CPU may not help."""
    with on_disk(artifact) as path:
        command = [sys.executable, "-P", str(_SCRIPT), str(path), *["--whole"] * whole]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_MOST_SECONDS)
        except subprocess.TimeoutExpired:
            return None
    return None if done.returncode else done.stderr.decode(errors="replace")


@cache
def lack_of_driver() -> str | None:
    x, y = (Slot(name, np.dtype(np.float32), (1, 1, 1, 4)) for name in "xy")
    program = Subgraph("main", [x], [y], [Operator("ABS", [x], [y], "", {}, "")])
    if loading_log(Artifact(serialize([program], {})), whole=True) is not None:
        return None
    return (
        "LiteRT finds no GPU driver with float16 (on Linux without a GPU, install conda-forge's mesa-lavapipe and "
        "libvulkan-loader, and set VK_DRIVER_FILES and LD_LIBRARY_PATH as docs/gpu.md shows)"
    )


ACCELERATOR = Runner(
    "LiteRT's GPU accelerator",
    _SCRIPT,
    requires="ai_edge_litert",
    lacks=lack_of_driver,
    fallback=Runner("a simulation of float16", Path(__file__).with_name("simulation.py"), requires="ai_edge_litert"),
    most_samples=4,
)
