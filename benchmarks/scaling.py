"""scaling.py WORK: how a compile's time grows with nodes, and its memory with samples."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def chain(nodes: int, side: int) -> onnx.ModelProto:
    """Residual blocks of four nodes."""
    rng, body, weights, x = np.random.default_rng(0), [], [], "x"
    for block in range(nodes // 4):
        weights.append(numpy_helper.from_array(rng.normal(0, 0.02, (8, 8, 3, 3)).astype(np.float32), f"w{block}"))
        body += [
            helper.make_node("Conv", [x, f"w{block}"], [f"c{block}"], pads=[1] * 4),
            helper.make_node("Tanh", [f"c{block}"], [f"t{block}"]),
            helper.make_node("Add", [f"t{block}", x], [f"a{block}"]),
            helper.make_node("Relu", [f"a{block}"], [x := f"r{block}"]),
        ]
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 8, side, side]) for name in ("x", x))
    graph = helper.make_graph(body, "chain", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def measure(nodes: int, side: int, samples: int, level: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(chain(nodes, side), folder / "m.onnx")
        np.savez(folder / "c.npz", x=np.random.default_rng(1).standard_normal((samples, 8, side, side), np.float32))
        command = ["/usr/bin/time", "-f", "%e %M", "-o", "usage", "qcompile", "m.onnx", "--calib", "c.npz", level]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds, kilobytes = (folder / "usage").read_text().split()
    return {"seconds": float(seconds), "megabytes": int(kilobytes) / 1024}


if __name__ == "__main__":
    results = {
        level: {
            "nodes": [measure(nodes, 8, 16, level)["seconds"] for nodes in (500, 5000)],
            "samples": [measure(16, 128, samples, level)["megabytes"] for samples in (50, 500)],
        }
        for level in ("-O1", "-O2")
    }
    Path(sys.argv[1], "scaling.json").write_text(json.dumps(results, indent=1))
