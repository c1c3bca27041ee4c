"""Run an onnx-qdq file on OpenVINO's CPU runtime: openvino_cpu.py SOURCE.onnx COMPILED.onnx SAMPLES.npz

Prints the precision that its convolutions and matmuls run in, and how well it agrees with the source. The samples are
keyed by input name and stacked on the first axis. OpenVINO is no dependency: install `openvino` for this alone.
"""

import sys
from collections import Counter

import numpy as np

sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its own stub, which sends nothing
import openvino  # noqa: E402


def run(path: str, samples: dict[str, np.ndarray]) -> tuple[openvino.CompiledModel, np.ndarray]:
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    ranks = {port.any_name: len(port.partial_shape) for port in model.inputs}
    rows = zip(*(samples[name] for name in ranks))
    results = [model([x if x.ndim == rank else x[None] for x, rank in zip(row, ranks.values())])[0] for row in rows]
    return model, np.concatenate(results)


def main(source: str, compiled: str, data: str) -> None:
    samples = dict(np.load(data))
    (_, expected), (model, actual) = run(source, samples), run(compiled, samples)
    layers = [op.get_rt_info() for op in model.get_runtime_model().get_ops()]
    kinds = ((info["layerType"].astype(str), info["runtimePrecision"].astype(str)) for info in layers)
    for (kind, precision), count in sorted(Counter(kinds).items()):
        if kind in ("Convolution", "FullyConnected", "MatMul"):
            print(f"{count} {kind} in {precision}")
    print(f"SQNR {10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2)):.1f} dB")
    print(f"top-1 agreement {np.mean(expected.argmax(-1) == actual.argmax(-1)):.0%} over {len(actual)} samples")


if __name__ == "__main__":
    main(*sys.argv[1:])
