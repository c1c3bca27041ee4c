"""accelerator.py FOLDER [MODEL...]: what power-of-two scales cost on the accelerator in tests/backends/shift_npu.

FOLDER holds each MODEL.onnx, and its samples as MODEL.npz. Run it from the repository's root, with that on PYTHONPATH.
"""

import re
import sys
from pathlib import Path

import qcompiler
from tests.backends.shift_npu import FREE, SHIFTS

MODELS = ("mnist_8", "ultraface", "yolox_nano")


def main(folder: Path, names: list[str]) -> None:
    print("| Model | Scales | Outputs, dB | Worst before a rescue | Partitions | Ops on the host |")
    print("|---" * 6 + "|")
    for name in names or MODELS:
        for scales, target in (("powers of two", SHIFTS), ("free", FREE)):
            report = qcompiler.compile(folder / f"{name}.onnx", target=target, calib=folder / f"{name}.npz").report
            scores = ", ".join(f"{output['sqnr_db']:.1f}" for output in report["outputs"])
            before = "".join(re.findall(r"the rescue .*: (\S+) dB became", "\n".join(report["notes"])))
            cells = name, scales, scores, before, report["device"]["partitions"], len(report["device"]["fallbacks"])
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
