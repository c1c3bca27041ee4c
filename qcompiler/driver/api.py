from typing import Any, Unpack

from qcompiler.driver.result import Result
from qcompiler.options.config import gather_options
from qcompiler.options.keywords import Keywords


def compile(model: Any, **options: Unpack[Keywords]) -> Result:
    """Compile a model and verify the result on its runtime.

    `model` is a path to an .onnx or .pt2 file, an `onnx.ModelProto` (left unchanged), or a `torch.nn.Module` with
    `example_inputs`. Keywords are the config keys, such as `target`, `opt_level` and `keep_float`. `calibration` is a
    path, or any iterable of dicts or arrays. Raises CompileError.
    """
    from qcompiler.driver.compile import compile_model  # importing onnx takes a second

    return compile_model(model, gather_options(options))
