"""Points of each task's metric that a file loses, beside the peers' files in int8: tasks.py SUITE WORK DOCS.

Results gather in WORK, and DOCS/benchmarks.md gets a table and a picture of all that are there.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import onnx
from tables import bars, rewrite_tables, table

CNNS = ("yolov8n", "yolov5n", "mobilenetv3_small", "efficientnet_b0")
MODELS = (*CNNS, "vit_base", "distilbert_sst2")
STRICT = ("--strict-int8", "--cut")
# Our flags, with the models and the further arguments of the suite's check.
OURS = {
    "-O2": (MODELS, ()),
    "--integer-only": (MODELS, ()),
    "--int8-only": (CNNS, STRICT),
    "-O3 --int8-only --tune 600": (CNNS, STRICT),
}
PEERS = {"onnx2tf": CNNS, "onnx2tf+litert": CNNS, "litert-torch": ("yolov8n", *CNNS[2:])}


def our_drop(suite: Path, work: Path, name: str, flags: str) -> tuple[float, float]:
    """The float model's figure, and what the file loses of it."""
    command = [sys.executable, suite / "check_tasks.py", work, "-m", name, f"-c={flags}", *OURS[flags][1]]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"COMPILE_LIMIT_S": "1800"})
    print(flags, row := printed.splitlines()[1], flush=True)
    return float(row.split()[1]), float(row.split()[3])


def peer_drop(work: Path, name: str, peer: str) -> tuple[float, float]:
    """A detector's boxes and scores get outputs of their own, as ours do."""
    import check_tasks
    import scoreboard

    task, folder = check_tasks.TASKS[name], work / "tasks"
    source, calibration = scoreboard.prepare(folder, name, task.model)
    samples = task.model.samples("evaluation", task.model.count)
    before = check_tasks.measure(source, task, samples)
    if peer == "litert-torch":
        out, script = folder / "out" / f"{name}_{peer}.tflite", Path(__file__).with_name("litert_torch_peer.py")
        subprocess.run([work / "envs/torch/bin/python", script, source, calibration, out], check=True)
        runner = scoreboard.load(out, lenient=True)
        outputs = (list(runner.run({"args_0": x}).values()) for each in samples for x in each.values())
        return before, before - task.metric(len(samples), outputs)
    if task.cut:
        made = {node.name: node.output[0] for node in onnx.load(source).graph.node}
        ends, name = [made.get(each, each) for each in task.cut], f"{name}_cut"
        onnx.utils.extract_model(source, source := source.with_stem(name), list(samples[0]), ends)
    if not (folder / "envs").exists():
        (folder / "envs").symlink_to(work / "envs")
    if "error" in (built := scoreboard.build(folder, name, task.model, peer, samples[0])):
        raise RuntimeError(built["error"])
    expected = scoreboard.load(source).run(samples[0])
    runner = scoreboard.load(scoreboard.artifact(folder, name, peer), lenient=True)
    pairing = scoreboard.align(expected, runner.run(samples[0]))  # peers rename and transpose outputs
    outputs = (
        [scoreboard.view_of(found, *pairing[key], y.shape) for key, y in expected.items()]
        for found in map(runner.run, samples)
    )
    return before, before - task.metric(len(samples), outputs)


def write(results: Path, docs: Path) -> None:
    found = {tuple(path.stem.split(" ", 1)): json.loads(path.read_text()) for path in results.glob("*.json")}
    drops = {key: drop for key, (_, drop) in found.items()}
    best = {name: min((drops[name, peer], peer) for peer in PEERS if (name, peer) in drops) for name in CNNS}
    rows = [
        [
            name,
            f"{found[name, '-O2'][0]:.1f}",
            *(f"{drops[name, flags]:z.1f}" if (name, flags) in drops else "" for flags in OURS),
            "{:z.1f} ({})".format(*best[name]) if name in best else "",
        ]
        for name in MODELS
    ]
    means = [statistics.fmean(drops[name, flags] for name in names) for flags, (names, _) in OURS.items()]
    means.append(statistics.fmean(drop for drop, _ in best.values()))
    header = ["Model", "In float", *(f"`{flags}`" for flags in OURS), "Best peer in int8"]
    rewrite_tables(docs, {"tasks": table(header, [*rows, ["Mean", "", *(f"**{each:z.1f}**" for each in means)]])})
    pairs = {name: (drops[name, "--int8-only"], round(best[name][0], 1)) for name in CNNS}
    (docs / "tasks.svg").write_text(bars(pairs, "qcompile --int8-only", "points lost in int8 alone"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("suite", "work", "docs"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("-m", "--models", nargs="*", default=MODELS, choices=MODELS)
    parser.add_argument("-c", "--contender", action="append", choices=[*OURS, *PEERS], help="default: all")
    args = parser.parse_args()
    sys.path.insert(0, str(args.suite))
    (results := args.work / "tasks" / "results").mkdir(parents=True, exist_ok=True)
    for contender in args.contender or [*OURS, *PEERS]:
        for name in (name for name in PEERS.get(contender) or OURS[contender][0] if name in args.models):
            try:
                if contender in OURS:
                    figures = our_drop(args.suite, args.work, name, contender)
                else:
                    print(contender, name, figures := peer_drop(args.work, name, contender), flush=True)
            except (RuntimeError, subprocess.CalledProcessError) as error:
                print(f"{contender} failed on {name}: {error} {getattr(error, 'output', '')}", flush=True)
            else:
                (results / f"{name} {contender}.json").write_text(json.dumps(figures))
    if not args.contender:
        write(results, args.docs)


if __name__ == "__main__":
    main()
