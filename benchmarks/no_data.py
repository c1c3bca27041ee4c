"""no_data.py SUITE WORK MODEL...: score files that were compiled with nothing known of the data but its range."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np


def main(suite: str, work: Path, names: list[str]) -> None:
    sys.path.insert(0, suite)
    scoreboard, scores = importlib.import_module("scoreboard"), {}
    for name in names:
        model, out = scoreboard.SUITE[name], work / "out" / f"{name}_no_data.tflite"
        source, calibration = scoreboard.prepare(work, name, model)
        [(key, real)] = np.load(calibration).items()
        shape = ",".join(map(str, (1, *real.shape[1:])))
        flags = [f"--input-range={real.min()},{real.max()}", f"--shape={key}={shape}"]
        subprocess.run(["qcompile", source, *flags, "-o", out], check=True, capture_output=True)
        samples, reference = model.samples("evaluation", model.count), scoreboard.OnnxRunner(source, threads=2)
        scores[name] = scoreboard.score(out, model, samples, list(map(reference.run, samples)), peer=False)["sqnr_db"]
    (work / "no_data.json").write_text(json.dumps(scores, indent=1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
