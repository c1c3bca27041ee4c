"""Compile random graphs, and judge each: python -m tests.fuzz --graphs 5000 --first 0."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from qcompiler.runtime.artifact import available
from qcompiler.target.registry import load_target
from tests.fuzz.devices import WHOLE, has_only_device_ops, has_only_device_tensors
from tests.fuzz.shrinker import shrink
from tests.fuzz.trials import MICROCONTROLLERS, TARGETS, generate
from tests.fuzz.worker import Worker


def main():
    args = _arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    statuses, causes, placed = Counter(), Counter(), defaultdict(list)
    with Worker(on_device=bool(args.device)) as worker:
        for seed in range(args.first, args.first + args.graphs):
            trial = worker.call(generate, seed, args.ops, [args.device] if args.device else args.targets, args.device)
            if trial is None:
                statuses["killed ONNX Runtime while being made"] += 1
                continue
            outcome = worker.judge(trial)
            statuses[outcome.status] += 1
            if outcome.status == "refused":
                causes[f"refused {_cause(trial, outcome)}"] += 1
            elif outcome.status == "failed":
                _report(worker, trial, outcome, args.out / f"{seed}.json", args.shrink)
            elif args.device and outcome.kind != WHOLE:
                causes.update(f"on the host, {fallback}" for fallback in outcome.kind.split("\n"))
            for group in _groups(trial) if args.device and outcome.status != "refused" else ():
                placed[group].append(outcome.kind == WHOLE)
            if seed % 250 == 249:
                print(f"seed {seed}: {dict(statuses)}", flush=True)
    print(*(f"{count:5} {cause}" for cause, count in causes.most_common()), sep="\n")
    print(_device_counts(statuses, placed) if args.device else dict(statuses))
    return int(statuses["failed"] > 0)


def _arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where shrunk failures go")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false", help="keep each failure as it was drawn")
    parser.add_argument("--ops", nargs="+", default=(), help="draw these ops half of the time")
    parser.add_argument("--targets", nargs="+", default=(), choices=TARGETS, help="draw only these targets")
    parser.add_argument("--device", metavar="TARGET", help="run graphs of fixed sizes on this target's own software")
    args = parser.parse_args()
    if args.device and not ((target := load_target(args.device)).place and available(target.runner)):
        parser.error(f"{args.device} has no device, or its software is not installed")
    return args


def _cause(trial, outcome):
    if "integer_only" in trial.options:
        return "with --integer-only"
    return f"for {target}" if (target := trial.options["target"]) in MICROCONTROLLERS else outcome.kind


def _report(worker, trial, outcome, path, shrinks):
    small = shrink(trial, lambda candidate: worker.judge(candidate).kind == outcome.kind) if shrinks else trial
    path.write_text(small.to_json())
    ops = " ".join(node.op_type for node in small.model.graph.node)
    detail = " ".join((outcome if small is trial else worker.judge(small)).detail.split())
    print(f"{path.name} {small.options} [{ops}] {outcome.kind}: {detail[:300]}", flush=True)


def _groups(trial):
    yield "that compiled"
    if has_only_device_ops(trial):
        yield "with only the device's ops"
        if has_only_device_tensors(trial):
            yield "whose ports and shapes suit it too"


def _device_counts(statuses, placed):
    shares = (f"{WHOLE}: {sum(whole)} of {len(whole)} {group}" for group, whole in placed.items())
    verdicts = f"{statuses['passed']} right, {statuses['refused']} refused, {statuses['failed']} wrong"
    return "\n".join([verdicts, *shares])


if __name__ == "__main__":
    sys.exit(main())
