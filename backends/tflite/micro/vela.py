"""Asking Arm's Vela compiler what an Ethos-U takes of a file, and in how many cycles."""

import csv
import importlib.util
import re
import sys
from collections.abc import Sequence

from qcompiler.backend import Artifact
from qcompiler.backends.tflite.offload import Verdict, left_in, on_disk, run_compiler
from qcompiler.backends.tflite.program import Operator

_REASON = re.compile(r"operator: \w+, ofm: '(.*)'\nReason: (.*)")


def is_installed() -> bool:
    return bool(importlib.util.find_spec("ethosu") and importlib.util.find_spec("ethosu.vela"))


def ask_vela(artifact: Artifact, operators: Sequence[Operator], chip: str) -> Verdict:
    with on_disk(artifact) as model:
        flags = ["--accelerator-config", chip, "--output-dir", "."]
        log = run_compiler("Vela", [sys.executable, "-P", "-X", "utf8", "-m", "ethosu.vela", model.name, *flags], model)
        left, partitions = left_in(model.with_stem(f"{model.stem}_vela"), "ethos-u", operators)
        summary = next(csv.DictReader(next(model.parent.glob("*.csv")).read_text().splitlines()))
    reasons = dict(_REASON.findall(log))
    causes = {operator: f"Vela leaves its {operator.code}{_because(reasons, operator)}" for operator in left}
    return Verdict(causes, partitions, ran=True, notes=_costs(summary, chip) if partitions else ())


def _because(reasons: dict[str, str], operator: Operator) -> str:
    reason = reasons.get(operator.outputs[0].name)
    return f" ({reason.strip()})" if reason else ""


def _costs(summary: dict[str, str], chip: str) -> tuple[str, ...]:
    cycles, hertz = float(summary["cycles_total"]), float(summary["core_clock"])
    memories = {"SRAM": "sram", "DRAM": "dram", "flash": "off_chip_flash"}
    used = {name: float(summary[f"{key}_memory_used"]) for name, key in memories.items()}
    return (
        f"Vela estimates {cycles:,.0f} cycles on an {chip}: {1000 * cycles / hertz:,.2f} ms at {hertz / 1e6:.0f} MHz",
        "it uses " + ", ".join(f"{size:,.1f} KiB of {name}" for name, size in used.items() if size or name == "SRAM"),
    )
