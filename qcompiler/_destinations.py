"""Checking, before any work, that the outputs can be written."""

import os
from pathlib import Path
from typing import Any

from qcompiler._errors import CompileError, UsageError
from qcompiler._options import Options


def check_outputs(model: Any, options: Options, folder: Path) -> None:
    for path in (folder / name for name in (options.output, *options.report) if name):
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name the file to write")
        inputs = [
            given
            for given in (model, options.calib, options.eval, options.labels)
            if isinstance(given, str | os.PathLike)
        ]
        if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
            raise UsageError(f"{path} is an input of this compile; name another file to write")
        parent = next(parent for parent in path.absolute().parents if parent.exists())
        if not parent.is_dir():
            raise UsageError(f"cannot write {path}: {parent} is not a folder")
        if not os.access(parent, os.W_OK) and not path.is_char_device():
            raise CompileError(f"cannot write {path}: {parent} is read-only")
