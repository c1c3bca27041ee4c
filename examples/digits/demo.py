"""`make demo`: compile a small CNN to int8 TFLite, calibrating on images, and measure both models' accuracy."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from drawing import MEAN, STD, as_inputs, draw_digits

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it is imported
import onnxruntime

SOURCE = Path(__file__).with_name("digits.onnx")
CALIBRATION_PICTURES, TEST_PICTURES = 200, 2000


def write_pictures(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, (image, digit) in enumerate(zip(*draw_digits(CALIBRATION_PICTURES, seed=1))):
        image.save(folder / f"{index:03}-{digit}.png")


def qcompile(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print("$", shlex.join(["qcompile", *words]), flush=True)
    subprocess.run([Path(sys.executable).with_name("qcompile"), *words], check=True)


def read_in_float(inputs: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(SOURCE, providers=["CPUExecutionProvider"])
    return np.array([session.run(None, {"image": image})[0].argmax() for image in inputs])


def read_in_int8(model: Path, inputs: np.ndarray) -> np.ndarray:
    run = Interpreter(model_path=str(model)).get_signature_runner()
    return np.array([run(image=image)["logits"].argmax() for image in inputs])


def main(folder: Path) -> None:
    pictures, compiled, report = folder / "pictures", folder / "digits.int8.tflite", folder / "report.html"
    write_pictures(pictures)
    qcompile(SOURCE, "--calib", pictures, "--mean", MEAN, "--std", STD, "-o", compiled, "--report", report)

    images, digits = draw_digits(TEST_PICTURES, seed=2)  # neither trained nor calibrated on
    inputs = as_inputs(images)
    results = (
        ("float on ONNX Runtime", SOURCE, read_in_float(inputs)),
        ("int8 on LiteRT", compiled, read_in_int8(compiled, inputs)),
    )
    print(f"\nAccuracy on {TEST_PICTURES} new pictures of digits:")
    for label, model, read in results:
        print(f"  {label:23}{np.mean(read == digits):.2%}  {model.stat().st_size / 1e3:.1f} kB")
    print(f"\nOpen {report} to see where the noise comes from.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/demo"))
