from dataclasses import replace
from typing import Any, Unpack

from qcompiler.driver.result import Result
from qcompiler.options.config import gather_options
from qcompiler.options.keywords import Keywords
from qcompiler.options.table import Options


def compile(model: Any, **options: Unpack[Keywords]) -> Result:
    """Compile a model and verify the result on its runtime.

    `model` is a path to an .onnx or .pt2 file, an `onnx.ModelProto` (left unchanged), or a `torch.nn.Module` with
    `example_inputs`. Keywords are the config keys, such as `target`, `opt_level` and `keep_float`. `calibration` is a
    path, or any iterable of dicts or arrays. `target` and `add_pass` take names, or a `Target` and `Pass`es that need
    not be installed. Raises CompileError.
    """
    from qcompiler.driver.compile import compile_model  # importing onnx takes a second

    return compile_model(model, _options(dict(options)))


def _options(keywords: dict[str, Any]) -> Options:
    """A target or a pass that is given as a value goes by its name, as an installed one does."""
    from qcompiler.target.target import Pass, Target

    target, added = keywords.get("target"), keywords.get("add_pass")
    given = target if isinstance(target, Target) else None
    steps = list(added) if isinstance(added, list | tuple) else [added]
    if given:
        keywords["target"] = given.name
    if added is not None:
        keywords["add_pass"] = [step.name if isinstance(step, Pass) else step for step in steps]
    passes = tuple(step for step in steps if isinstance(step, Pass))
    return replace(gather_options(keywords), given_target=given, given_passes=passes)
