"""Where a program's operators run, by a device's published limits or by what its own compiler leaves to the host."""

import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qcompiler.backend import Artifact, CompileError, Fallback, Graph, Placement, as_bytes
from qcompiler.backends.tflite.program import Operator, Slot
from qcompiler.backends.tflite.reader import read

_AT_PORTS = ("CONCATENATION", "DEQUANTIZE", "QUANTIZE", "RESHAPE", "TRANSPOSE")
_MOST_SECONDS = 1800
_FAULT = re.compile(r"Error\b|Could not|Unexpected|Failed to")


@dataclass(frozen=True)
class Verdict:
    """What a device does with a program."""

    left: Mapping[Operator, str]  # the operators that stay on the host, each with the reason
    partitions: int
    ran: bool = False  # its own compiler said so
    notes: tuple[str, ...] = ()


def at_a_port(operator: Operator) -> bool:
    """In a file of integers: whether it converts a float input or output, or joins the parts of one."""
    floats = any(slot and slot.dtype.kind == "f" for slot in (*operator.inputs, *operator.outputs))
    return floats and operator.code in _AT_PORTS


def placement(device: str, verdict: Verdict, operators: Sequence[Operator], graph: Graph) -> Placement:
    """The work at float ports is the host's by design, and counts on neither side."""
    origins = {node.label: node.origin for node in graph.all_nodes()}
    inner = [operator for operator in operators if not at_a_port(operator)]
    fallbacks = tuple(
        Fallback(origins[operator.label].name, origins[operator.label].op, verdict.left[operator])
        for operator in inner
        if operator in verdict.left
    )
    return Placement(device, verdict.ran, verdict.partitions, len(inner) - len(fallbacks), fallbacks, verdict.notes)


def predicted(operators: Sequence[Operator], reasons: Sequence[str | None]) -> Verdict:
    """From why each operator stays on the host, or None. A partition ends where nothing more can run without it."""
    left = {operator: reason for operator, reason in zip(operators, reasons) if reason}
    handovers: dict[Slot | None, int] = {}  # before each tensor is made: odd on the device, even on the host
    for operator in operators:
        earliest = max(handovers.get(slot, 0) for slot in operator.inputs)
        on_device = operator not in left and not at_a_port(operator)
        handovers |= dict.fromkeys(operator.outputs, earliest + (earliest % 2 != on_device))
    return Verdict(left, len({number for number in handovers.values() if number % 2}))


def left_in(compiled: Path, offloaded: str, operators: Sequence[Operator]) -> tuple[list[Operator], int]:
    """The operators that a device's compiler kept in its output, and how many custom ones stand for the rest."""
    nodes = read(compiled).nodes
    kept = {(node.op, node.name) for node in nodes}
    left = [operator for operator in operators if (operator.code, operator.outputs[0].name) in kept]
    return left, sum(node.op == offloaded for node in nodes)


@contextmanager
def on_disk(artifact: Artifact) -> Iterator[Path]:
    """The file, alone in a folder that lasts for the block."""
    with tempfile.TemporaryDirectory(prefix="qcompile-") as folder:
        path = Path(folder, "model.tflite")
        with path.open("wb") as file:
            file.writelines(map(as_bytes, artifact.chunks))
        yield path


def run_compiler(
    name: str, command: Sequence[str], model: Path, env: Mapping[str, str] | None = None, idle: str | None = None
) -> str:
    """Runs in the model's folder, and returns the log. One that says `idle` took nothing, which is no failure."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        done = subprocess.run(command, cwd=model.parent, env=env, timeout=_MOST_SECONDS, **streams)
    except subprocess.TimeoutExpired:
        cause = f"it runs past the limit of {_MOST_SECONDS} s"
    except OSError as error:
        cause = str(error)
    else:
        log: str = done.stdout.decode(errors="replace")
        if done.returncode == 0 or (idle and idle in log):
            return log
        cause = f"it died of {signal.Signals(-done.returncode).name}" if done.returncode < 0 else _complaint(log)
    raise CompileError(f"{name} cannot compile the file: {cause}\nTry another --chip, or --no-verify not to ask it.")


def _complaint(log: str) -> str:
    """The last line that speaks of a fault, or else the last of all."""
    lines = log.strip().splitlines() or ["it gave no reason"]
    faults = [line for line in lines if _FAULT.search(line)]
    return (faults or lines)[-1].strip()[:400]
