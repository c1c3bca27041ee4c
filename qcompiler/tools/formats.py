"""Finding the backend that knows a file."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from qcompiler.data.inputs import Feeds
from qcompiler.frontends.onnx_file import named_data_files
from qcompiler.runtime.artifact import Runner, available
from qcompiler.runtime.file_format import FileContents, FileFormat
from qcompiler.runtime.process import RuntimeProcess
from qcompiler.support.errors import CompileError, UsageError
from qcompiler.target.registry import load_target, target_names
from qcompiler.target.target import Target

_AT_A_TIME = 128  # samples, whose inputs and outputs all lie on disk


@dataclass(frozen=True)
class ModelFile:
    path: Path
    format: FileFormat
    targets: Sequence[Target]  # those that write this format

    @cached_property
    def contents(self) -> FileContents:
        return self.format.read(self.path)

    @cached_property
    def size(self) -> int:
        """In bytes, with any external data."""
        beside = named_data_files(self.path) if self.format.name == "ONNX" else []
        return sum(path.stat().st_size for path in (self.path, *beside))

    @property
    def runner(self) -> Runner:
        runner = self.format.runner
        if not available(runner):
            raise CompileError(f"cannot run {self.path}: {runner.name} ({runner.requires}) is not installed")
        return runner

    def run(self, feeds: Iterable[Feeds]) -> Generator[Feeds, None, None]:
        """Inputs and outputs are as the file stores them, under its own names."""
        names, waiting = [tensor.name for tensor in self.contents.outputs], iter(feeds)
        for first in waiting:
            with RuntimeProcess() as process:
                yield from process.run(self.runner, self.path, chain([first], islice(waiting, _AT_A_TIME - 1)), names)


def identify(path: Path) -> ModelFile | None:
    """By the file's first bytes, whatever its name."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    for file_format, targets in _formats().items():
        if file_format.recognizes(head):
            return ModelFile(path, file_format, targets)
    return None


def open_model(path: Path) -> ModelFile:
    if file := identify(path):
        return file
    raise UsageError(f"{path} is not a model in a known format ({', '.join(each.name for each in _formats())})")


def _formats() -> dict[FileFormat, list[Target]]:
    found: dict[FileFormat, list[Target]] = {}
    for name in target_names():
        with suppress(CompileError):  # a broken plugin affects no other; `qcompile targets` reports it
            target = load_target(name)
            if target.file_format:
                found.setdefault(target.file_format, []).append(target)
    return found
