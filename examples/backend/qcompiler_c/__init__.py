"""The target c-int8: a model as one C99 file with no dependency but libm."""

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
