"""Runs a TFLite file on LiteRT's GPU accelerator, in float16. Loaded by path, in a child process.

As a program, `accelerator.py FILE [--whole]`, it only loads the file, which logs what stays on the CPU.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment
from ai_edge_litert.hardware_accelerator import HardwareAccelerator

_SIGNATURE = "serving_default"


@cache
def _environment() -> Any:
    os.environ.setdefault("GALLIVM_PERF", "nopt")  # Mesa's software driver compiles its shaders three times sooner
    return Environment.create()


def _compiled(path: str, whole: bool = False) -> Any:
    devices = HardwareAccelerator.GPU if whole else HardwareAccelerator.GPU | HardwareAccelerator.CPU
    return CompiledModel.from_file(path, devices, _environment())


def _read(buffer: Any, shape: list[int], dtype: str) -> Any:
    return buffer.read(int(np.prod(shape)), np.dtype(dtype).type).reshape(shape)


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    model = _compiled(path)
    inputs, outputs = model.get_input_tensor_details(_SIGNATURE), model.get_output_tensor_details(_SIGNATURE)
    sources = {key: model.create_input_buffer_by_name(_SIGNATURE, key) for key in inputs}
    sinks = {key: model.create_output_buffer_by_name(_SIGNATURE, key) for key in outputs}

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        for key, buffer in sources.items():
            buffer.write(feeds[key])
        model.run_by_name(_SIGNATURE, sources, sinks)
        return {port["name"]: _read(sinks[key], port["shape"], port["dtype"]) for key, port in outputs.items()}

    return run


if __name__ == "__main__":
    _compiled(sys.argv[1], whole="--whole" in sys.argv[2:])
