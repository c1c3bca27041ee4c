"""A stranger's backend, to plant faults in: asymmetric int8, a scale for each channel, and NHWC."""

import pickle
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from qcompiler.backend import Artifact, OpRule, Precision, Runner, Scale, Target, Window, standard_passes

INT8, CLAMPS = frozenset({Precision.INT8}), ((0.0, np.inf), (0.0, 6.0))
KERNELS = Path(__file__).with_name("kernels.py")


def plain_window(node):
    return None if Window.of(node).rank == 2 and not node.attr("ceil_mode") else "it is 2-D, with no ceil_mode"


def describe(tensor):
    quant = tensor.quant and (tensor.quant.scale, tensor.quant.zero_point)
    return {"name": tensor.name, "shape": tensor.static_shape, "codes": tensor.value, "grid": quant}


def emit(graph, context):
    def step(node):
        window = asdict(Window.of(node)) if context.rule(node).channels_last else {}
        tensors = {"inputs": [describe(t) for t in node.inputs if t.name], "output": describe(node.output)}
        return {"op": node.op, "group": 1, **node.attrs, **window, **tensors}

    return Artifact([pickle.dumps([step(node) for node in graph.nodes])])


TARGET = Target(
    name="small-npu",
    summary="a small accelerator",
    suffix=".npu",
    rules={
        "Conv": OpRule(INT8, objects=plain_window, channels_last=True, fuses=CLAMPS),
        "MaxPool": OpRule(INT8, Scale.SAME, objects=plain_window, channels_last=True),
        **dict.fromkeys(("Linear", "Sub"), OpRule(INT8, fuses=CLAMPS)),
        **dict.fromkeys(("Convert", "Tanh"), OpRule(INT8)),
        **dict.fromkeys(("Concat", "Relu", "Reshape", "Transpose"), OpRule(INT8, Scale.SAME)),
    },
    passes=standard_passes(),
    emit=emit,
    runner=Runner("its simulator", KERNELS),
    ladder=(),
    integer_only=True,
    static_shapes=True,
)


def with_bug(folder, old, new, target=TARGET):
    """The target, with this change to the text of its kernels."""
    source, script = KERNELS.read_text(), folder / "kernels.py"
    assert source.count(old) == 1
    script.write_text(source.replace(old, new))
    return replace(target, runner=replace(target.runner, script=script))
