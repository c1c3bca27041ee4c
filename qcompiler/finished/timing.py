"""Timing a finished file on its runtime, in a child process."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qcompiler._errors import UsageError, nearest
from qcompiler._file_format import FileTensor
from qcompiler._files import scratch_folder
from qcompiler._options import Options
from qcompiler._processes import cause_of_death, python_child
from qcompiler.calibration.ports import Feeds
from qcompiler.finished.formats import ModelFile
from qcompiler.ir import Array
from qcompiler.verify.running import RuntimeFailure

_DYNAMIC_SIZE = 64


@dataclass(frozen=True)
class Timing:
    """The runs' times, and the facts that `FileFormat` describes."""

    milliseconds: Sequence[float]
    partitions: int | None
    slow: Sequence[tuple[str, str]]
    profile: Sequence[tuple[str, str, float]]


def time_file(file: ModelFile, feeds: Feeds, threads: int, runs: int | None) -> Timing:
    """Without `runs`, for about a second."""
    failure, script = f"{file.runner.name} cannot run {file.path}", Path(__file__).with_name("timing_child.py")
    with scratch_folder() as folder:
        np.savez(folder / "feeds.npz", *feeds.values())
        (folder / "job.json").write_text(json.dumps({"inputs": list(feeds), "threads": threads, "runs": runs}))
        with python_child(script, [file.format.profiler, file.path, folder], folder) as child:
            log, _ = child.communicate()
        if child.returncode:
            raise RuntimeFailure(
                f"{failure}: {cause_of_death(child.returncode, log)}\n"
                "`qcompile inspect` lists the rules that it breaks; --shape sets dynamic inputs."
            )
        return Timing(**json.loads((folder / "result.json").read_text()))


def made_up_feeds(ports: Sequence[FileTensor], options: Options) -> Feeds:
    """Dynamic sizes that no flag fixes are 1 on the first axis, and 64 on others."""
    shapes, sizes = {_find(ports, name): shape for name, shape in options.shape}, dict(options.dim)
    symbols = [dim for port in ports for dim in port.shape or () if isinstance(dim, str) and dim != "?"]
    if unknown := [name for name in sizes if name not in symbols]:
        raise UsageError(f"--dim: no input has a symbolic dimension '{unknown[0]}'. {nearest(unknown[0], symbols)}")
    feeds, rng = {}, np.random.default_rng(0)
    for port in ports:
        usual = [
            dim if isinstance(dim, int) else sizes.get(dim, _DYNAMIC_SIZE if axis else 1)
            for axis, dim in enumerate(port.shape or ())
        ]
        feeds[port.name] = _draw(port, shapes.get(port, usual), rng)
    return feeds


def _find(ports: Sequence[FileTensor], name: str) -> FileTensor:
    by_name = {key: port for port in ports for key in (port.name, port.alias) if key}
    if not name and len(ports) == 1:
        return ports[0]
    if name not in by_name:
        raise UsageError(f"--shape: the file has no input '{name}'. {nearest(name, by_name)}")
    return by_name[name]


def _draw(port: FileTensor, shape: Sequence[int], rng: np.random.Generator) -> Array:
    if port.dtype not in np.sctypeDict or np.dtype(port.dtype).kind not in "fiub":
        raise UsageError(f"the input '{port.name}' is of type {port.dtype}, for which no values can be made up")
    if port.quant:
        return np.asarray(rng.integers(0, 256, shape)).astype(port.dtype)
    # 1 suits indices, masks, sizes and divisors alike.
    return np.asarray(rng.random(shape) if port.dtype.startswith("float") else np.ones(shape)).astype(port.dtype)
