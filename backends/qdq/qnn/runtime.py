"""Runs an ONNX file on Qualcomm's HTP, or on x86 its simulator. Loaded by path, in the verifying child."""

import json
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime
import onnxruntime_qnn as qnn

_CHIP = "57"  # the Snapdragon 8 Gen 3. The simulator's default has no float16.
_FATAL_ONLY = 4


def load(path: str) -> "_Session":
    return _Session(path)


class _Session:
    def __init__(self, path: str) -> None:
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            self._session = onnxruntime.InferenceSession(path, _options(folder), enable_fallback=False)
            traces = [json.loads(file.read_bytes()) for file in Path(folder).glob("*.json")]
        reasons = {node["node_name"]: node["reason"] for trace in traces for node in trace["unsupported_nodes"]}
        parts = self._session.get_provider_graph_assignment_info()
        on_cpu = [node for part in parts if part.ep_name != qnn.EP_NAME for node in part.get_nodes()]
        self.facts = {
            "partitions": sum(part.ep_name == qnn.EP_NAME for part in parts),
            "on_cpu": [[node.name, node.op_type, reasons.get(node.name, "")] for node in on_cpu],
        }

    def __call__(self, feeds: dict[str, Any]) -> dict[str, Any]:
        return dict(zip((output.name for output in self._session.get_outputs()), self._session.run(None, feeds)))


def _options(trace_folder: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings = {
        "backend_path": qnn.get_qnn_htp_path(),
        "soc_model": _CHIP,
        "offload_graph_io_quantization": "0",
        "enable_framework_op_trace": "1",
        "framework_op_trace_dir": trace_folder,
    }
    options.add_provider_for_devices(_devices(), settings)
    return options


@cache
def _devices() -> list[Any]:
    """A process may register the provider only once."""
    onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME]
