"""Timing a finished file on its runtime, in a child process."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array
from qcompiler.options.table import Options
from qcompiler.runtime.file_format import FileTensor
from qcompiler.runtime.process import RuntimeFailure, RuntimeProcess
from qcompiler.support.errors import UsageError, nearest
from qcompiler.tools.formats import ModelFile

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
    with RuntimeProcess() as process:
        try:
            return Timing(**process.time(file.runner.name, file.format.profiler, file.path, feeds, threads, runs))
        except RuntimeFailure as error:
            advice = "`qcompile inspect` lists the rules that it breaks; --shape sets dynamic inputs."
            raise RuntimeFailure(f"{error}\n{advice}") from None


def made_up_feeds(tensors: Sequence[FileTensor], options: Options) -> Feeds:
    """Dynamic sizes that no flag fixes are 1 on the first axis, and 64 on others."""
    shapes, sizes = {_find(tensors, name): shape for name, shape in options.shape}, dict(options.dim)
    symbols = [dim for tensor in tensors for dim in tensor.shape or () if isinstance(dim, str) and dim != "?"]
    if unknown := [name for name in sizes if name not in symbols]:
        raise UsageError(f"--dim: no input has a symbolic dimension '{unknown[0]}'. {nearest(unknown[0], symbols)}")
    feeds, rng = {}, np.random.default_rng(0)
    for tensor in tensors:
        usual = [
            dim if isinstance(dim, int) else sizes.get(dim, _DYNAMIC_SIZE if axis else 1)
            for axis, dim in enumerate(tensor.shape or ())
        ]
        feeds[tensor.name] = _draw(tensor, shapes.get(tensor, usual), rng)
    return feeds


def _find(tensors: Sequence[FileTensor], name: str) -> FileTensor:
    by_name = {key: tensor for tensor in tensors for key in (tensor.name, tensor.alias) if key}
    if not name and len(tensors) == 1:
        return tensors[0]
    if name not in by_name:
        raise UsageError(f"--shape: the file has no input '{name}'. {nearest(name, by_name)}")
    return by_name[name]


def _draw(tensor: FileTensor, shape: Sequence[int], rng: np.random.Generator) -> Array:
    if tensor.dtype not in np.sctypeDict or np.dtype(tensor.dtype).kind not in "fiub":
        raise UsageError(f"the input '{tensor.name}' is of type {tensor.dtype}, for which no values can be made up")
    if tensor.quant:
        return np.asarray(rng.integers(0, 256, shape)).astype(tensor.dtype)
    # 1 suits indices, masks, sizes and divisors alike.
    return np.asarray(rng.random(shape) if tensor.dtype.startswith("float") else np.ones(shape)).astype(tensor.dtype)
