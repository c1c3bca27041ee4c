"""Runs an ONNX file on ONNX Runtime with its Q/DQ pairs as written. Loaded by path, in the verifying child.

For files that are meant for other hardware: the CPU provider's own integer kernels saturate on signed weights.
"""

from collections.abc import Callable
from typing import Any

import onnxruntime


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds)))
