"""One spatial op, compiled and compared with ONNX Runtime."""

import numpy as np

from tests.models import KERNELS, build, fidelity, model, samples, tflite_operators

SIZES = ({"N": 2, "D": 5, "H": 9, "W": 8}, {"N": 3, "D": 6, "H": 12, "W": 11})


def single(shape, call, opset=21, outputs="float y", **constants):
    """`call` reads `x`. Its outputs' shapes are left to inference."""
    names = ", ".join(output.split()[1] for output in outputs.split(","))
    proto = model(f"g (float[{shape}] x) => ({outputs}) {{ {names} = {call} }}", opset, **constants)
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    return proto


def floats(*values):
    return np.array(values, np.float32)


def agrees(proto, target="tflite-fp32", least_db=90, kernels=("xnnpack", "optimized"), **options):
    """Returns the compiled file, having run it at two sizes if it is dynamic."""
    data = bytes(build(proto, target, calibration=samples(proto, 16, **SIZES[0]), opt_level=1, **options).data)
    feeds = [samples(proto, 1, seed=1, **sizes)[0] for sizes in SIZES]
    for kind in kernels:
        assert fidelity(proto, data, feeds, kind) >= least_db, kind
    return data


def stays_integer(proto, target="tflite-int8", least_db=25):
    data = agrees(proto, target, least_db, KERNELS, keep_int8=["y"] * (target != "tflite-int16x8"))
    writers = [op["code"] for op in tflite_operators(data) if op["outputs"][0]["type"] == "float32"]
    assert writers == ["DEQUANTIZE"], writers
