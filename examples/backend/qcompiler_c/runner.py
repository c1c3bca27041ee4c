"""Compiles a model with cc and calls it. qcompiler loads this file by path, in a child process."""

import ctypes
import json
import subprocess
import tempfile
from collections.abc import Callable, Collection
from typing import Any

import numpy as np


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/model.so"
        subprocess.run(["cc", "-std=c99", "-O1", "-shared", "-fPIC", "-xc", path, "-lm", "-o", built], check=True)
        library = ctypes.CDLL(built)
    ports = json.loads(ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, "model_interface"))))

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        inputs = [np.ascontiguousarray(feeds[name], dtype).reshape(shape) for name, dtype, shape in ports["inputs"]]
        outputs = {name: np.empty(shape, dtype) for name, dtype, shape in ports["outputs"]}
        library.model_run(_pointers(inputs), _pointers(outputs.values()))
        return outputs

    return run


def _pointers(arrays: Collection[Any]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
