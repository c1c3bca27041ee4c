"""A quantizing compiler from ONNX and PyTorch to TFLite and QDQ-ONNX.

The public API is `__all__` here, in `qcompiler.backend` and in `qcompiler.testing`. Every other module is private.
"""

from pathlib import Path as _Path

from qcompiler.support.telemetry import turn_off_telemetry as _turn_off_telemetry

_turn_off_telemetry()  # before anything imports ONNX Runtime

_here = _Path(__file__).parent
if __name__ == "qcompiler" and not (_here / "passes").is_dir():  # in a checkout, passes/ and backends/ are siblings
    __path__.append(str(_here.parent))

from qcompiler.driver.api import compile  # noqa: E402
from qcompiler.driver.result import Result  # noqa: E402
from qcompiler.support.errors import CompileError, UsageError  # noqa: E402
from qcompiler.support.version import VERSION as __version__  # noqa: E402

__all__ = ["CompileError", "Result", "UsageError", "__version__", "compile"]
