"""The timing process: timing_child.py PROFILER MODEL FOLDER. It imports only numpy and the runtime, which may abort.

FOLDER has job.json and feeds.npz; result.json is written beside them.
"""

import json
import runpy
import sys
import time
from pathlib import Path

import numpy as np

_WARM_UP_RUNS, _FEWEST_RUNS, _SECONDS = 2, 5, 1.0


def main(script: str, model: str, folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    with np.load(folder / "feeds.npz") as arrays:
        feeds = {name: arrays[f"arr_{i}"] for i, name in enumerate(job["inputs"])}
    run, facts = runpy.run_path(script)["start"](model, feeds, job["threads"])
    for _ in range(_WARM_UP_RUNS):
        run()
    milliseconds: list[float] = []
    deadline = time.perf_counter() + (0 if job["runs"] else _SECONDS)
    while len(milliseconds) < (job["runs"] or _FEWEST_RUNS) or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        milliseconds.append(1000 * (time.perf_counter() - start))
    (folder / "result.json").write_text(json.dumps(facts | {"milliseconds": milliseconds}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
