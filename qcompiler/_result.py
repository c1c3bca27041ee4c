from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qcompiler._errors import CompileError

if TYPE_CHECKING:
    from qcompiler.report.compilation import Compilation


class Result:
    """A compiled and verified model, as `compile` returns it."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation

    @cached_property
    def data(self) -> bytes:
        """The file's bytes."""
        from qcompiler._files import as_bytes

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
        from qcompiler._files import write_files

        write_files(Path(path).parent, self._compilation.artifact.files(Path(path).name))

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as HTML if the name ends in .html and otherwise as JSON."""
        from qcompiler.report.document import write_report

        write_report(self.report, Path(path))


def compilation_of(result: Result) -> Compilation:
    """What lies behind a result, for the command line and batch builds. Not a method, which would be public."""
    return result._compilation
