"""Runs an ONNX file on ONNX Runtime for `qcompile bench`. Loaded by path, in a child process."""

import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime

_PROFILED_RUNS = 5
_CODE_TYPES = {"int8", "uint8", "int16", "uint16"}


def start(path: str, feeds: dict[str, Any], threads: int) -> tuple[Callable[[], object], dict[str, Any]]:
    runs: dict[str, list[Any]] = {}
    for event in _profile(path, feeds, threads):
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            runs.setdefault(event["name"].removesuffix("_kernel_time"), []).append(event)
    kernels = {name: events[0]["args"] for name, events in runs.items()}
    facts = {
        "partitions": None,
        "slow": [[op["op_name"], name] for name, op in kernels.items() if _is_float(op)],
        "profile": [[kernels[name]["op_name"], name, _milliseconds(events)] for name, events in runs.items()],
    }
    session = _session(path, threads)  # a second one, since profiling costs time
    return lambda: session.run(None, feeds), facts


def _session(path: str, threads: int, profile: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_profiling, options.profile_file_prefix = profile is not None, str(profile)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _profile(path: str, feeds: dict[str, Any], threads: int) -> Any:
    with tempfile.TemporaryDirectory(prefix="qcompile-") as folder:
        session = _session(path, threads, Path(folder, "profile"))
        for _ in range(_PROFILED_RUNS):
            session.run(None, feeds)
        # The runtime escapes no name, so control characters arrive raw.
        return json.loads(Path(session.end_profiling()).read_bytes(), strict=False)


def _milliseconds(events: list[Any]) -> float:
    """A node in a loop runs several times in each run of the model."""
    return float(statistics.median(event["dur"] for event in events)) * len(events) / _PROFILED_RUNS / 1000


def _is_float(op: dict[str, Any]) -> bool:
    types = {kind for side in ("input_type_shape", "output_type_shape") for tensor in op[side] for kind in tensor}
    return "float" in types and not types & _CODE_TYPES and op["op_name"] not in ("Shape", "Size")
