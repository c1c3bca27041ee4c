"""fit_costs.py: time small seeded networks on each CPU runtime, and rewrite the cost tables of its backend.

A graph's estimated time is linear in the table's entries, so they are fitted by least squares of relative errors.
Keep the machine quiet.
"""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import qcompiler
from qcompiler.ir import Precision
from qcompiler.quantization.costs import conversion_cost, graph_cost
from qcompiler.report.compilation import Compilation
from qcompiler.target.rules import Costs

ENTRIES = (*itertools.product(("multiply", "element"), Precision), "conversion", "layer_output", "depthwise")
# Files are shipped to CPUs with int8 dot products, which do four multiplies where float does one. A CPU without them
# would make float layers look cheap, and the compiler would spend too freely.
DOT_PRODUCT = 4
DEPTH = 4
SIDES = ((16, 96), (48, 48), (160, 20))  # channels, and the image's side


@dataclass(frozen=True)
class Backend:
    folder: str
    runtime: str
    precisions: Mapping[Precision, Mapping[str, Any]]  # the options that put every layer in each
    entries: tuple[Any, ...]
    integer_layers: tuple[Precision, ...]


BACKENDS = (
    Backend(
        "tflite",
        "LiteRT",
        {
            Precision.INT8: {"target": "tflite-int8"},
            Precision.DYNAMIC: {"target": "tflite-dynamic"},
            Precision.FLOAT: {"target": "tflite-int8", "keep_float": ["*"]},
            Precision.INT16: {"target": "tflite-int8", "keep_int16": ["*"]},
        },
        (*ENTRIES, "dynamic_pixel"),
        (Precision.INT8, Precision.DYNAMIC),
    ),
    Backend(
        "qdq",
        "ONNX Runtime",
        {
            Precision.INT8: {"target": "onnx-qdq"},
            Precision.DYNAMIC: {"target": "onnx-qdq", "calibration": None},
            Precision.FLOAT: {"target": "onnx-qdq", "keep_float": ["*"]},
            Precision.INT16: {"target": "onnx-qdq", "keep_int16": ["*"]},
        },
        ENTRIES,
        (Precision.INT8,),
    ),
)


def network(kind: str, channels: int, side: int) -> onnx.ModelProto:
    """Blocks of one kind, whose nodes are named after their layer."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(op: str, inputs: list[str], name: str, **attributes: Any) -> str:
        nodes.append(onnx.helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def convolve(x: str, name: str, kernel: int, group: int = 1) -> str:
        shape = channels, channels // group, kernel, kernel
        values = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        weights.append(onnx.numpy_helper.from_array(values.astype(np.float32), f"{name}_w"))
        return add("Conv", [x, f"{name}_w"], name, pads=[kernel // 2] * 4, group=group)

    x = convolve("x", "first", 1)
    for layer in (f"layer{index}" for index in range(DEPTH)):
        y = convolve(x, layer, 3 if kind in ("dense", "depthwise") else 1, channels if kind == "depthwise" else 1)
        if kind == "gated":
            y = add("Add", [add("Mul", [y, add("Sigmoid", [x], f"{layer}_gate")], f"{layer}_mul"), x], f"{layer}_add")
        x = y
    ports = [onnx.helper.make_tensor_value_info(name, 1, [1, channels, side, side]) for name in ("x", x)]
    graph = onnx.helper.make_graph(nodes, kind, ports[:1], ports[1:], weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=10)


def probes(backend: Backend) -> Iterator[tuple[Compilation, Callable[[], object]]]:
    mixed = {**backend.precisions[Precision.INT8], "keep_float": ["layer0*", "layer2*"]}
    for kind, (channels, side) in itertools.product(("dense", "pointwise", "depthwise", "gated"), SIDES):
        source = network(kind, channels, side)
        sample = np.random.default_rng(1).standard_normal((1, channels, side, side), np.float32)
        for options in (*backend.precisions.values(), mixed):
            usual = {"calibration": [{"x": sample}], "opt_level": 1, "channels_last": True, "no_verify": True}
            result = qcompiler.compile(source, **usual | dict(options))
            yield result._compilation, runner(result.data, np.ascontiguousarray(np.moveaxis(sample, 1, -1)))


def runner(data: bytes, x: Any) -> Callable[[], object]:
    if data[4:8] == b"TFL3":
        interpreter = Interpreter(model_content=data, num_threads=1)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        return lambda: interpreter.invoke()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})


def nanoseconds(run: Callable[[], object]) -> float:
    times, start = list[int](), time.perf_counter()
    while len(times) < 3 or time.perf_counter() - start < 0.05:
        before = time.perf_counter_ns()
        run()
        times.append(time.perf_counter_ns() - before)
    return min(times)


def table_of(values: Mapping[Any, float], like: Costs) -> Costs:
    by_precision: Any = {name: {p: values.get((name, p), 0.0) for p in Precision} for name in ("multiply", "element")}
    others = {name: values.get(name, 0.0) for name in ("conversion", "layer_output", "dynamic_pixel", "depthwise")}
    return replace(like, **by_precision | others)


def estimate(compilation: Compilation, values: Mapping[Any, float]) -> float:
    context = compilation.context
    context = replace(context, target=replace(context.target, costs=table_of(values, context.target.costs)))
    conversions = (node.output.typical_size for node in compilation.graph.nodes if node.op == "Convert")
    return graph_cost(compilation.planned, context) + sum(conversion_cost(size, context) for size in conversions)


def fit(backend: Backend) -> tuple[dict[Any, float], float]:
    """The entries, none below zero, and the median share by which they miss a probe's time."""
    rows, times = [], []
    for compilation, run in probes(backend):
        overhead = estimate(compilation, {})
        rows.append([estimate(compilation, {entry: 1.0}) - overhead for entry in backend.entries])
        times.append(nanoseconds(run) - overhead)
    shares, free = np.array(rows) / np.array(times)[:, None], np.ones(len(backend.entries), bool)
    while True:
        values = np.linalg.lstsq(shares * free, np.ones(len(shares)))[0] * free
        if values.min() >= 0:
            return dict(zip(backend.entries, values.tolist())), float(np.median(abs(shares @ values - 1)))
        free[values.argmin()] = False


def as_source(backend: Backend, values: Mapping[Any, float], miss: float) -> str:
    def by_precision(name: str) -> str:
        return "".join(f"        Precision.{each.name}: {values[name, each]:.2g},\n" for each in Precision)

    others = "".join(f"    {name}={values[name]:.2g},\n" for name in backend.entries if isinstance(name, str))
    return (
        f'"""Fitted by benchmarks/fit_costs.py to timings on {backend.runtime}, {miss:.0%} off in the median."""'
        "\n\nfrom qcompiler.backend import Costs, Precision\n\nCOSTS = Costs(\n"
        + "".join(f"    {name}={{\n{by_precision(name)}    }},\n" for name in ("multiply", "element"))
        + f"{others})\n"
    )


def main() -> None:
    os.environ["QCOMPILER_CACHE"] = "off"
    for backend in BACKENDS:
        values, miss = fit(backend)
        for entry in (("multiply", precision) for precision in backend.integer_layers):
            values[entry] = min(values[entry], values["multiply", Precision.FLOAT] / DOT_PRODUCT)
        print(source := as_source(backend, values, miss))
        (Path(__file__).parents[1] / "backends" / backend.folder / "costs.py").write_text(source)


if __name__ == "__main__":
    main()
