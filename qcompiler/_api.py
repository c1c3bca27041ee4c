from dataclasses import replace
from pathlib import Path
from typing import Any

from qcompiler._config import read_config
from qcompiler._options import Options, by_option_name, parse_options
from qcompiler._result import Result


def compile(model: Any, **options: Any) -> Result:
    """Compile a model and verify the result on its runtime.

    `model` is a path to an .onnx or .pt2 file, an `onnx.ModelProto` (left unchanged), or a `torch.nn.Module` with
    `example_inputs`. Keywords are the config keys, such as `target`, `opt_level` and `keep_float`. `calibration` is a
    path, or any iterable of dicts or arrays. Raises CompileError.
    """
    from qcompiler._driver import compile_model  # importing onnx takes a second

    return compile_model(model, gather_options(options))


def gather_options(given: dict[str, Any]) -> Options:
    """The options, over those in the file under the key `config`."""
    explicit = by_option_name({key: value for key, value in given.items() if key != "config"})
    config = Path(given["config"]) if given.get("config") else None
    return replace(parse_options((read_config(config) if config else {}) | explicit), config=config)
