"""Running a TFLite file on each set of kernels, and reading its tensors by name."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tests.models import KERNELS

_ROOMY_ARENA = 2**24


def run_tflite(data, feeds, kernels, every_tensor=False):
    return (
        _run_micro(data, feeds, every_tensor) if kernels == "micro" else _run_litert(data, feeds, kernels, every_tensor)
    )


def _run_litert(data, feeds, kernels, every_tensor):
    interpreter = Interpreter(
        model_content=data,
        experimental_op_resolver_type=KERNELS[kernels],
        experimental_preserve_all_tensors=every_tensor,
        num_threads=1,
    )
    inputs = {detail["name"]: detail["index"] for detail in interpreter.get_input_details()}
    for name, index in inputs.items():
        interpreter.resize_tensor_input(index, feeds[name].shape, strict=True)
    interpreter.allocate_tensors()
    for name, index in inputs.items():
        interpreter.set_tensor(index, feeds[name])
    interpreter.invoke()
    return _Tensors(interpreter)


class _Tensors(dict):
    """An interpreter's tensors by name, read when asked for."""

    def __init__(self, interpreter):
        self.interpreter, self.details = interpreter, {d["name"]: d for d in interpreter.get_tensor_details()}

    def __contains__(self, name):
        return name in self.details

    def __missing__(self, name):
        detail = self.details[name]
        if not detail["shape"].all():
            return np.zeros(detail["shape"], detail["dtype"])
        return np.asarray(self.interpreter.get_tensor(detail["index"]))


def _run_micro(data, feeds, every_tensor):
    """In the arena that the file asks for, unless every tensor is to be kept."""
    from tflite_micro.python.tflite_micro import runtime

    model = runtime.convert_bytearray_to_object(data)
    main, config = model.subgraphs[0], runtime.InterpreterConfig
    names = [tensor.name.decode() for tensor in main.tensors]
    asked = [
        int(bytes(model.buffers[entry.buffer].data)) for entry in model.metadata or () if entry.name == b"arena_bytes"
    ]
    interpreter = runtime.Interpreter.from_bytes(
        data,
        arena_size=asked[0] if asked and not every_tensor else _ROOMY_ARENA,
        intrepreter_config=config.kPreserveAllTensors if every_tensor else config.kAllocationRecording,
    )
    for position, index in enumerate(main.inputs):
        interpreter.set_input(feeds[names[index]], position)
    interpreter.invoke()
    if not every_tensor:
        return {names[index]: np.array(interpreter.get_output(position)) for position, index in enumerate(main.outputs)}
    made = [index for operator in main.operators or () for index in operator.outputs]
    return feeds | {names[index]: np.array(interpreter.GetTensor(index, 0)["tensor_data"]) for index in made}
