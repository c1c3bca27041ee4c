"""PyTorch modules and exported programs, lowered to ONNX by PyTorch's own exporter."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.frontends.onnx_file import Source, from_proto
from qcompiler.frontends.pt2_archive import load_program
from qcompiler.frontends.pt2_program import CarriesCode
from qcompiler.support.errors import CompileError, UsageError, first_line

_OPSET = 20  # the first with Gelu, and with GridSample on volumes


def is_pytorch(model: Any) -> bool:
    """Whether it is a module or an exported program. PyTorch takes seconds to import, so this does not."""
    return any(
        kind.__module__.startswith("torch.") and kind.__name__ in ("Module", "ExportedProgram")
        for kind in type(model).__mro__
    )


def read_pt2(path: Path) -> Source:
    if not path.is_file():
        raise UsageError(f"cannot read {path}: there is no such file")
    torch = _import_torch()
    try:
        with _quiet():
            program = load_program(torch, path)
    except CarriesCode as cause:
        raise UsageError(
            f"{path} is not loaded, since it could run code: {cause}.\n"
            "If you trust it, load it with torch.export.load and pass the program to qcompiler.compile."
        ) from None
    except CompileError:
        raise
    except Exception as error:  # its reader raises many kinds
        raise UsageError(f"{path} is not a program that torch.export.save wrote: {first_line(error)}") from error
    return from_pytorch(program)


def from_pytorch(model: Any, example_inputs: Any = None) -> Source:
    """A module is traced as for inference, and left in the mode that it was in."""
    torch = _import_torch()
    if not isinstance(model, torch.nn.Module):
        return _export(torch, model, (), {})
    if example_inputs is None:
        raise UsageError("a torch.nn.Module needs example_inputs: a tensor, a tuple of them, or a dict of keywords")
    modes = {module: module.training for module in model.modules()}
    try:
        return _export(torch, model.eval(), *_arguments(torch, example_inputs))
    finally:
        for module, training in modes.items():
            module.training = training


def _import_torch() -> Any:
    if missing := [name for name in ("torch", "onnxscript") if find_spec(name) is None]:
        raise UsageError(
            f"reading PyTorch models needs {' and '.join(missing)}: install qcompiler's extra `torch`, "
            "as in pip install '.[torch]', or export the model to ONNX first"
        )
    import torch

    return torch


def _arguments(torch: Any, examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def tensor(value: Any) -> Any:
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    if isinstance(examples, Mapping):
        return (), {name: tensor(value) for name, value in examples.items()}
    return tuple(map(tensor, examples if isinstance(examples, tuple | list) else [examples])), {}


def _export(torch: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Source:
    try:
        with _quiet():
            program = torch.onnx.export(model, args, kwargs=kwargs, dynamo=True, opset_version=_OPSET, verbose=False)
    except Exception as error:  # tracing runs the user's code
        cause = error.__cause__ or error
        raise CompileError(
            f"PyTorch cannot export the model to ONNX: {type(cause).__name__}: {first_line(cause)}\n"
            "Run torch.onnx.export on it for PyTorch's whole report."
        ) from error
    return from_proto(program.model_proto)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs and warns about its own insides, on every model."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
