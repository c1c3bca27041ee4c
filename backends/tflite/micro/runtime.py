"""Runs a TFLite file on TFLite Micro, in the arena that the file asks for. Loaded by path, in the verifying child."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def load(path: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    data = Path(path).read_bytes()
    model = runtime.convert_bytearray_to_object(data)
    metadata = {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata if entry.buffer}
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=int(metadata[b"arena_bytes"]))
    main = model.subgraphs[0]
    inputs, outputs = ([main.tensors[i].name.decode() for i in indices] for indices in (main.inputs, main.outputs))

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        for index, name in enumerate(inputs):
            interpreter.set_input(feeds[name], index)
        interpreter.invoke()
        return {name: np.array(interpreter.get_output(index)) for index, name in enumerate(outputs)}

    return run
