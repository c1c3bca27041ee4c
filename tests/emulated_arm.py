"""Run the digits example's files on Arm, and here: python -m tests.emulated_arm COMMAND OF AN ARM PYTHON..."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from qcompiler.scoring.sqnr import sqnr
from qcompiler.target.registry import load_target
from tests.models import build, run_onnx, samples

SOURCE = Path(__file__).parents[1] / "examples/digits/digits.onnx"
TARGETS = ("tflite-int8", "tflite-int16x8", "tflite-dynamic", "tflite-fp16", "onnx-qdq", "onnx-qdq-arm")
MOST_LOST_DB = 1.0
ENOUGH_DB = 60.0  # past this, the order of float sums decides
# A runner's script needs only numpy and its runtime, so it is all that the Arm side has to import.
RUN = """
import runpy, sys, numpy
script, model, inputs, outputs = sys.argv[1:]
run, batches = runpy.run_path(script)["load"](model), numpy.load(inputs)
feeds = [dict(zip(batches, arrays)) for arrays in zip(*batches.values())]
numpy.save(outputs, [next(iter(run(each).values())) for each in feeds])
"""


def main(arm_python):
    source, failures = onnx.load(SOURCE), 0
    feeds = samples(source, 16, seed=2)
    expected = np.array([next(iter(result.values())) for result in run_onnx(source, feeds)])
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs.npy")
        np.savez(inputs, **{name: [each[name] for each in feeds] for name in feeds[0]})
        for target in map(load_target, TARGETS):
            path, scores = Path(folder, f"model{target.suffix}"), []
            build(source, target.name).save(path)
            for python in ([sys.executable], arm_python):
                subprocess.run([*python, "-c", RUN, target.runner.script, path, inputs, outputs], check=True)
                scores.append(sqnr(expected, np.load(outputs)))
            here, on_arm = scores
            failures += on_arm < min(here - MOST_LOST_DB, ENOUGH_DB)
            print(f"{target.name}: {here:.1f} dB here, {on_arm:.1f} dB on Arm", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
