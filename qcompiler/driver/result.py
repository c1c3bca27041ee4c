from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qcompiler.options.values import file_path
from qcompiler.support.errors import CompileError, UsageError

if TYPE_CHECKING:
    from qcompiler.driver.destinations import Use
    from qcompiler.report.compilation import Compilation


class Result:
    """A compiled and verified model, as `compile` returns it."""

    def __init__(self, compilation: Compilation, inputs: Sequence[Use]) -> None:
        self._compilation, self._inputs = compilation, inputs
        self._saved_models: list[Use] = []
        self._saved_reports: list[Use] = []

    @cached_property
    def data(self) -> bytes:
        """The file's bytes."""
        from qcompiler.support.files import as_bytes

        files = self._compilation.artifact.files("model" + self._compilation.context.target.suffix)
        if len(files) > 1:
            raise CompileError("this model takes more than one file, so it has no `data`; use `save`")
        return b"".join(as_bytes(chunk) for chunks in files.values() for chunk in chunks)

    @cached_property
    def report(self) -> dict[str, Any]:
        """The JSON report. The first use runs the model again, to score each node."""
        from qcompiler.report.document import build_report

        return build_report(self._compilation)

    @property
    def warnings(self) -> list[str]:
        return list(self._compilation.context.warnings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. If that fails, a file that was there stays as it was."""
        from qcompiler.driver.destinations import check_writes, model_uses
        from qcompiler.support.files import write_files

        file = _file_path(path)
        files = self._compilation.artifact.files(file.name)
        uses = model_uses(file, files, self._compilation.context.target)
        check_writes(uses, [*self._inputs, *self._saved_reports])
        write_files(file.parent, files)
        self._saved_models += [replace(use, path=use.path.absolute()) for use in uses]

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as HTML if the name ends in .html and otherwise as JSON."""
        from qcompiler.driver.destinations import check_writes, record_use
        from qcompiler.report.document import write_report

        use = record_use(_file_path(path), "a report")
        check_writes([use], [*self._inputs, *self._saved_models])
        write_report(self.report, use.path, self._compilation)
        self._saved_reports.append(replace(use, path=use.path.absolute()))


def _file_path(path: str | os.PathLike[str]) -> Path:
    try:
        return file_path(path)
    except ValueError as error:
        raise UsageError(str(error)) from None


def compilation_of(result: Result) -> Compilation:
    """What lies behind a result, for the command line and batch builds. Not a method, which would be public."""
    return result._compilation
