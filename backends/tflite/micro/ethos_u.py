"""What Vela places on an Ethos-U55. It leaves all else to TFLite Micro, on the CPU."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from qcompiler.backend import OpRule
from qcompiler.backends.tflite.micro.kernels import MICRO_RULES, objection
from qcompiler.backends.tflite.ops import RULES
from qcompiler.backends.tflite.program import Operator
from qcompiler.backends.tflite.table import INT8

_ON_NPU = (
    "ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D ELU EXP FULLY_CONNECTED GELU "
    "HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG PAD PADV2 PRELU QUANTIZE "
    "REDUCE_MAX REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE SOFTMAX SPLIT "
    "SPLIT_V SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV"
)
LOOKUP_TABLES = ("Exp", "Gelu", "Log")  # the NPU has them in integers, though Micro has not


def ethos_rules() -> dict[str, OpRule]:
    tables = {op: replace(RULES[op], precisions=INT8, cost={}) for op in LOOKUP_TABLES}
    return {**MICRO_RULES, **tables, "Sqrt": replace(RULES["Sqrt"], max_rank=RULES["Mul"].max_rank, cost={})}


def ethos_objection(operator: Operator) -> str | None:
    return None if operator.code.title() in LOOKUP_TABLES else objection(operator)


def cpu_notes(operators: Sequence[Operator]) -> tuple[str, ...]:
    """Vela has the last word, since it also has limits on strides, windows and sizes."""
    notes = ["compile it with Vela next, which lists any operator that stays on the CPU"]
    floats = [op for op in operators if any(s and s.dtype.kind == "f" for s in (*op.inputs, *op.outputs))]
    if floats:
        notes.append("float inputs and outputs are converted on the CPU; --io int8 avoids that")
    if absent := Counter(op.code for op in operators if op.code not in _ON_NPU.split() and op not in floats):
        notes.append(f"an Ethos-U55 cannot run {', '.join(f'{n} {code}' for code, n in absent.most_common())}")
    return tuple(notes)
