"""The drop that a compile estimates without labels, beside the labelled one: estimates.py SUITE WORK [MODEL ...].

Exits 1 if the estimate ranks two files of a model wrongly, though their labelled drops differ by over 2 points.
"""

import itertools
import os
import sys
from pathlib import Path

import qcompiler

FLAGS = {"-O1": {"opt_level": 1}, "-O2": {}, "--integer-only": {"integer_only": True}}
MODELS = ("yolov8n", "yolov5n", "mobilenetv3_small", "efficientnet_b0")


def main(suite: str, work: str, *models: str) -> int:
    sys.path.insert(0, suite)
    import check_tasks

    folder, misranked = Path(work, "tasks").resolve(), 0
    for name in ("models", "out"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    print("| Model | Flags | Labelled drop | Estimate | Its interval | Agreement |\n|---|---|---|---|---|---|")
    for name in models or MODELS:
        task, drops = check_tasks.TASKS[name], []
        source, calibration = check_tasks.prepare(folder, name, task.model)
        samples, file = task.model.samples("evaluation", task.model.count), folder / "out" / f"{os.getpid()}.tflite"
        before = check_tasks.measure(source, task, samples)
        for flags, options in FLAGS.items():
            result = qcompiler.compile(
                source, calib=calibration, eval=samples, fail_under=-1000, output=file, **options
            )
            ours, labelled = result.report["task"], before - check_tasks.measure(file, task, samples)
            low, high = ours["interval"]
            figures = f"{labelled:z.1f} | {ours['drop']:.1f} | {low:.1f} to {high:.1f} | {ours['agreement']:.1f}"
            print(f"| {name} | `{flags}` | {figures} |", flush=True)
            drops.append((labelled, ours["drop"]))
        file.unlink()
        misranked += sum(a[0] > b[0] + 2 and a[1] <= b[1] for a, b in itertools.permutations(drops, 2))
    return int(misranked > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
