"""Runs a TFLite file on LiteRT with its default delegate. Loaded by path, in the verifying child."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    interpreter = Interpreter(model_path=path, num_threads=1)
    interpreter.allocate_tensors()

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        inputs = interpreter.get_input_details()
        for detail in inputs:
            if tuple(detail["shape"]) != feeds[detail["name"]].shape:
                interpreter.resize_tensor_input(detail["index"], feeds[detail["name"]].shape, strict=True)
        interpreter.allocate_tensors()
        for detail in inputs:
            interpreter.set_tensor(detail["index"], feeds[detail["name"]])
        interpreter.invoke()
        return {
            # LiteRT cannot read back an empty tensor.
            d["name"]: interpreter.get_tensor(d["index"]) if d["shape"].all() else np.zeros(d["shape"], d["dtype"])
            for d in interpreter.get_output_details()
        }

    return run
