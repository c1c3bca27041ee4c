"""Joining the partitions of a model in one file."""

import io
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qcompiler.ir import Graph, Tensor
from qcompiler.runtime.artifact import Artifact, Runner, available
from qcompiler.support.files import as_bytes

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Partition:
    """Nodes that run in one go on one side. A tensor has the same name in every partition that it crosses to."""

    graph: Graph
    on_host: bool
    artifact: Artifact  # what that side's `emit` made of the graph
    suffix: str  # of that side's files


@dataclass(frozen=True)
class Linker:
    """How partitions become one file, and how that is run."""

    suffix: str
    link: Callable[[Sequence[Partition], Graph], Artifact]  # gets them in the order to run in, and the whole graph
    runner: Runner | None = None


def zip_linker(suffix: str, device: Runner | None, host: Runner | None) -> Linker:
    """A zip archive of each partition's own files, and a manifest."""
    return Linker(f"{suffix}.zip", _zipped, _in_turn(device, host))


def _zipped(partitions: Sequence[Partition], graph: Graph) -> Artifact:
    names = [f"part{number}{part.suffix}" for number, part in enumerate(partitions)]
    steps = [
        {"file": name, "on": "host" if part.on_host else "device", **_ports(part.graph)}
        for name, part in zip(names, partitions)
    ]
    manifest = {"version": FORMAT_VERSION, "metadata": graph.metadata, **_ports(graph), "partitions": steps}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # a bare ZipInfo has a fixed date, so equal models give equal files
        archive.writestr(zipfile.ZipInfo("manifest.json"), json.dumps(manifest, indent=1))
        for name, part in zip(names, partitions):
            for file, chunks in part.artifact.files(name).items():
                archive.writestr(zipfile.ZipInfo(file), b"".join(map(as_bytes, chunks)))
    notes = dict.fromkeys(note for part in partitions if not part.on_host for note in part.artifact.notes)
    return Artifact([buffer.getvalue()], tuple(notes))


def _ports(graph: Graph) -> dict[str, list[dict[str, Any]]]:
    return {"inputs": list(map(_port, graph.inputs)), "outputs": list(map(_port, graph.outputs))}


def _port(tensor: Tensor) -> dict[str, Any]:
    quant = tensor.quant
    return {
        "name": tensor.name,
        "dtype": tensor.stored_dtype.name,
        "shape": tensor.shape and [dim if isinstance(dim, int) else None for dim in tensor.shape],
        "scale": quant and quant.step,
        "zero_point": quant and int(quant.zero_point),
    }


def _in_turn(device: Runner | None, host: Runner | None) -> Runner | None:
    if device is None or host is None:
        return None
    scarce = device if available(host) else host
    return Runner(
        f"{device.name} and {host.name}",
        Path(__file__).with_name("in_turn.py"),
        scarce.requires,
        _in_turn(device.fallback, host),
        scarce.extra,
        device.most_samples,
        arguments=(str(device.script), str(host.script)),
    )
