"""Runs an ONNX file on ONNX Runtime's CPU provider with default settings. Loaded by path, in the verifying child."""

from collections.abc import Callable
from typing import Any

import onnxruntime


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds)))
