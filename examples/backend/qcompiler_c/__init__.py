"""c-int8 writes a model as one C99 file that needs only libm. c-int8-hosted leaves to ONNX Runtime what that lacks."""

from dataclasses import replace
from pathlib import Path

from qcompiler.backend import Runner, Target, standard_passes
from qcompiler_c.emit import emit
from qcompiler_c.ops import RULES

TARGET = Target(
    name="c-int8",
    summary="one C file with int8 kernels",
    suffix=".int8.c",
    rules=RULES,
    passes=standard_passes(),
    emit=emit,
    runner=Runner("cc", Path(__file__).with_name("runner.py")),
    ladder=(),
    integer_only=True,
    static_shapes=True,
)
HOSTED = replace(TARGET, name="c-int8-hosted", summary="C files, and ONNX files for what they lack", host="onnx")
