"""Compile random graphs, and judge each: python -m tests.fuzz --graphs 5000 --first 0."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from tests.fuzz.shrinker import shrink
from tests.fuzz.trials import MICROCONTROLLERS, TARGETS, generate
from tests.fuzz.worker import Worker


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where shrunk failures go")
    parser.add_argument("--ops", nargs="+", default=(), help="draw these ops half of the time")
    parser.add_argument("--targets", nargs="+", default=(), choices=TARGETS, help="draw only these targets")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    statuses, refusals = Counter(), Counter()
    with Worker() as worker:
        for seed in range(args.first, args.first + args.graphs):
            trial = worker.call(generate, seed, args.ops, args.targets)
            outcome = worker.judge(trial) if trial else None
            statuses[outcome.status if outcome else "killed ONNX Runtime while being made"] += 1
            if outcome and outcome.status == "refused":
                refusals[_cause(trial, outcome)] += 1
            elif outcome and outcome.status == "failed":
                _report(worker, trial, outcome.kind, args.out / f"{seed}.json")
            if seed % 250 == 249:
                print(f"seed {seed}: {dict(statuses)}", flush=True)
    print(*(f"refused {count}: {kind}" for kind, count in refusals.most_common()), dict(statuses), sep="\n")
    return int(statuses["failed"] > 0)


def _cause(trial, outcome):
    if "integer_only" in trial.options:
        return "with --integer-only"
    return f"for {target}" if (target := trial.options["target"]) in MICROCONTROLLERS else outcome.kind


def _report(worker, trial, kind, path):
    small = shrink(trial, lambda candidate: worker.judge(candidate).kind == kind)
    path.write_text(small.to_json())
    ops = " ".join(node.op_type for node in small.model.graph.node)
    print(
        f"{path.name} {small.options} [{ops}] {kind}: {' '.join(worker.judge(small).detail.split())[:300]}", flush=True
    )


if __name__ == "__main__":
    sys.exit(main())
