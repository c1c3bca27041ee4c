"""An accelerator that rescales by shifting: NHWC, kernels up to 3x3, channels in eights, a table unit, and a host."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from qcompiler.backend import (
    Artifact,
    OpRule,
    Precision,
    Runner,
    Scale,
    Scheme,
    Target,
    Window,
    ops,
    power_of_two,
    standard_passes,
    table_of,
)

INT8 = frozenset({Precision.INT8})
RELU = ((0.0, np.inf),)


def window_objection(node):
    plain = Window.of(node).rank == 2 and not node.attr("ceil_mode") and len(node.outputs) == 1
    return None if plain else "windows are 2-D, with no ceil_mode or indices"


def pad_objection(node):
    zeros = node.attr("mode") == "constant" and len(node.inputs) == 2 and min(node.inputs[1].array) >= 0
    return None if zeros else "it only adds zeros"


def slice_objection(node):
    return None if all(tensor.value is not None for tensor in node.inputs[1:]) else "its bounds must be constant"


WINDOWED = {"max_kernel": 3, "channel_multiple": 8, "channels_last": True, "objects": window_objection}
RULES = {
    "Conv": OpRule(INT8, fuses=RELU, **WINDOWED),
    "MaxPool": OpRule(INT8, Scale.SAME, **WINDOWED),
    "Linear": OpRule(INT8, fuses=RELU, channel_multiple=8),
    "Add": OpRule(INT8, fuses=RELU),
    "Pad": OpRule(INT8, Scale.SAME, objects=pad_objection),
    "Slice": OpRule(INT8, Scale.SAME, objects=slice_objection),
    **dict.fromkeys(("Convert", "Table"), OpRule(INT8)),
    **dict.fromkeys(("Concat", "Relu", "Reshape", "Transpose"), OpRule(INT8, Scale.SAME)),
}
SETTINGS = {
    "Conv": lambda node: {"window": vars(Window.of(node)), "groups": node.attr("group")},
    "MaxPool": lambda node: {"window": vars(Window.of(node))},
    "Concat": lambda node: {"axis": node.attr("axis")},
    "Transpose": lambda node: {"perm": node.attr("perm")},
    "Table": lambda node: {"table": table_of(node)},
    "Slice": lambda node: {"cuts": [(a, s.start, s.stop, s.step) for a, s in ops.slice_ranges(node).items()]},
}


def emit(graph, context):
    def describe(tensor):
        scale = None if tensor.quant is None else tensor.quant.scale
        return {"shape": tensor.static_shape, "scale": scale, "value": tensor.value}

    def step(node):
        operands = [tensor.name for tensor in node.inputs if tensor.name]
        settings = SETTINGS[node.op](node) if node.op in SETTINGS else {}
        return {"op": node.op, "in": operands, "out": node.output.name, "relu": "_clamp" in node.attrs, **settings}

    program = {
        "tensors": {tensor.name: describe(tensor) for tensor in graph.values()},
        "steps": list(map(step, graph.nodes)),
        "outputs": [tensor.name for tensor in graph.outputs],
    }
    return Artifact([json.dumps(program, default=lambda array: array.tolist()).encode()])


SHIFTS = Target(
    name="shift-npu",
    summary="an accelerator with power-of-two scales, and ONNX Runtime for the rest",
    suffix=".npu.json",
    rules=RULES,
    passes=standard_passes(),
    emit=emit,
    runner=Runner("numpy", Path(__file__).with_name("runner.py")),
    scheme=Scheme(symmetric=True, activation_scale=power_of_two, weight_scale=power_of_two),
    ladder=(),
    static_shapes=True,
    host="onnx",
)
FREE = replace(SHIFTS, name="free-npu", scheme=Scheme(symmetric=True))
