"""LiteRT's op table, narrowed to what phone NPUs take."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from qcompiler.backend import Node, OpRule, Precision
from qcompiler.backends.tflite.narrowing import narrowed
from qcompiler.backends.tflite.npu.decompositions import index_runs
from qcompiler.backends.tflite.npu.vendors import MOST_AXES, QUALCOMM
from qcompiler.backends.tflite.ops import RULES
from qcompiler.backends.tflite.program import Operator
from qcompiler.backends.tflite.table import FLOAT_ONLY, FLOATS, INT8, INTEGER

# LiteRT has these only in float, or in integers by a table that it looks codes up in. An NPU cannot read codes.
_NO_INTEGER_FORM = "BitCast Ceil Cos Floor If Loop NonMaxSuppression NonZero Pow Range Round ScatterND Sign Sin"
_NOT_ON_NPUS = "BitwiseXor ReduceProd Shape"
_DECOMPOSED = "Expand Reciprocal ReduceMin Tile"
_PRECISIONS = {
    op: precisions
    for names, precisions in {
        "Div Equal Greater GreaterOrEqual Less LessOrEqual": FLOAT_ONLY,  # which leaves them plain integers
        "ArgMax ArgMin HardSwish": INT8,  # their int16 forms read codes
        "AveragePool ConvTranspose Log TopK": INT8,  # Qualcomm's compiler refuses them in int16
        "DepthToSpace SpaceToDepth": INTEGER,  # they are written as transposes
    }.items()
    for op in names.split()
}
_OF_ANY_RANK = ("Convert", "Identity", "Reshape")  # an input or an output may have more axes
# MediaTek's plugin drops the activation of a TRANSPOSE_CONV, and the Edge TPU takes none on a pool.
_UNFUSED = ("AveragePool", "ConvTranspose", "MaxPool")
_OBJECTIONS: Mapping[str, Callable[[Node], str | None]] = {
    "Div": lambda node: "NPUs and LiteRT share no sound quantized DIV" if node.output.is_float else None,
    "Gather": lambda node: "more NPUs take slices" if index_runs(node) else None,
    "Pad": lambda node: "more NPUs take slices" if node.attr("mode") == "reflect" else None,
}


def objection(operator: Operator) -> str | None:
    """Why the file may not hold this operator. Qualcomm's list holds MediaTek's."""
    if operator.code == "RESIZE_NEAREST_NEIGHBOR" and operator.outputs[0].dtype == np.int16:
        return f"{QUALCOMM.npu} has no int16 {operator.code}"
    return None if operator.code in QUALCOMM.codes else f"phone NPUs have no {operator.code}"


def _row(op: str, rule: OpRule) -> OpRule:
    if own := _OBJECTIONS.get(op):
        inherited = rule.objects
        rule = replace(rule, objects=lambda node: own(node) or (inherited and inherited(node)))
    return replace(
        narrowed(rule, objection),
        precisions=_PRECISIONS.get(op, rule.precisions - {Precision.DYNAMIC}),
        max_rank=None if op in _OF_ANY_RANK else min(rule.max_rank or MOST_AXES, MOST_AXES),
        fuses=() if op in _UNFUSED else rule.fuses,
        cost={},  # LiteRT's are those of leaving its delegate
    )


_DROPPED = f"{_NO_INTEGER_FORM} {_NOT_ON_NPUS} {_DECOMPOSED}".split()
NPU_RULES: Mapping[str, OpRule] = {op: _row(op, rule) for op, rule in RULES.items() if op not in _DROPPED} | {
    # It is written as x * Rsqrt(x), for which 8 bits are too few.
    "Sqrt": OpRule(FLOAT_ONLY | {Precision.INT16}, max_rank=MOST_AXES, dtypes=FLOATS)
}
