"""What a backend tells `qcompile inspect`, `compare` and `bench` about finished files, other tools' too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qcompiler.ir import Array, Dim, Quant
from qcompiler.runtime.artifact import Runner


@dataclass(frozen=True, eq=False)
class FileTensor:
    name: str  # for an input or an output, the one that the runner knows it by
    dtype: str  # as stored; numpy's name where it has one
    shape: tuple[Dim, ...] | None  # with a text for each dynamic size
    quant: Quant | None = None
    value: Array | None = None  # a constant's elements, if an audit needs them
    alias: str = ""  # another name of an input or an output, as in a TFLite signature


@dataclass(frozen=True, eq=False)
class FileNode:
    name: str
    op: str  # as the format spells it
    inputs: Sequence[FileTensor]
    outputs: Sequence[FileTensor]
    weighted: bool = False  # its inputs are data, weights and perhaps a bias, in that order


@dataclass(frozen=True)
class FileContents:
    inputs: Sequence[FileTensor]
    outputs: Sequence[FileTensor]
    nodes: Sequence[FileNode]
    facts: Mapping[str, str]  # such as the producer, to be shown as they are

    @property
    def quantized(self) -> bool:
        return any(tensor.quant for node in self.nodes for tensor in (*node.inputs, *node.outputs))


@dataclass(frozen=True)
class Violation:
    text: str
    fatal: bool = True  # some runtime fails or gives wrong numbers; otherwise it is slower, or at risk on some CPUs


@dataclass(frozen=True)
class FileFormat:
    """`read` raises UsageError on a damaged file. `audit` gives the rules of this format that a node breaks.

    `profiler` is a Python file that a child process loads. It defines `start(path, feeds, threads)`, which returns a
    function that runs the model once, and a dict of what the runtime says about it: `partitions` (the number of
    delegated ones, or None), `slow` (an [op, name] for each node that missed the delegate or the integer kernels)
    and `profile` (an [op, name, milliseconds] for each node; empty if the runtime has no profiler).
    """

    name: str
    recognizes: Callable[[bytes], bool]  # by a file's first 64 bytes
    read: Callable[[Path], FileContents]
    audit: Callable[[FileNode], Iterable[Violation]]
    runner: Runner
    profiler: Path
