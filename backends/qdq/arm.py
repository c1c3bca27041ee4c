"""Runs an ONNX file on ONNX Runtime's CPU provider, with Arm's sums. Loaded by path, in the verifying child."""

from collections.abc import Callable
from typing import Any

import onnxruntime


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # or x86 without VNNI would saturate
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds)))
