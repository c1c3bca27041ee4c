"""What Vela places on an Ethos-U. It leaves all else to TFLite Micro, on the CPU."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qcompiler.backend import Artifact, Context, Graph, OpRule, Options, Placement, Precision, Target, UsageError
from qcompiler.backends.tflite.emit import all_operators
from qcompiler.backends.tflite.micro import vela
from qcompiler.backends.tflite.micro.kernels import MICRO_RULES, micro_row, objection
from qcompiler.backends.tflite.micro.strides import WIDEST_STRIDE, convolve_blocks
from qcompiler.backends.tflite.offload import placement, predicted
from qcompiler.backends.tflite.ops import RULES
from qcompiler.backends.tflite.program import Operator, Subgraph
from qcompiler.backends.tflite.respelling import BLOCKS_BY_TRANSPOSE, lower_respelled
from qcompiler.backends.tflite.table import INT8
from qcompiler.backends.tflite.versions import operand

_MACS = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
CHIPS = tuple(f"ethos-{family}-{macs}" for family, sizes in _MACS.items() for macs in sizes)
_USUAL_CHIP = "ethos-u55-128"

_ON_U55 = (
    "ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D ELU EXP FULLY_CONNECTED GELU "
    "HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG PAD PADV2 PRELU QUANTIZE "
    "REDUCE_MAX REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE SOFTMAX SPLIT "
    "SPLIT_V SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV"
)
_ONLY_ON_U85 = (
    "CAST DIV EQUAL GATHER GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_NOT LOGICAL_OR NOT_EQUAL SELECT_V2"
)
LOOKUP_TABLES = ("Exp", "Gelu", "Log")  # the NPU has them in integers, though Micro has not
_CPU_SLOWDOWN = 32.0  # 128 multiplies a cycle, against Helium's 4


def ethos_rules() -> dict[str, OpRule]:
    tables = {op: replace(RULES[op], precisions=INT8, cost={}) for op in LOOKUP_TABLES}
    whole = {op: micro_row(op) for op in ("Conv", "ReduceMin", "Softmax")}  # these trouble only the CPU
    sqrt = replace(RULES["Sqrt"], max_rank=RULES["Mul"].max_rank, cost={})
    return {**MICRO_RULES, **tables, **whole, "Sqrt": sqrt}


def ethos_objection(operator: Operator) -> str | None:
    return None if operator.code.title() in LOOKUP_TABLES else objection(operator)


def lower_for_ethos(graph: Graph) -> list[Subgraph]:
    return lower_respelled(graph, {"CONV_2D": convolve_blocks, **BLOCKS_BY_TRANSPOSE})


def for_chip(target: Target, options: Options) -> Target:
    """Mixed precision must know that only an Ethos-U85 multiplies two int16 tensors."""
    if _is_u85(_chip(options)):
        return target
    product = replace(target.rules["MatMul"], cost={Precision.INT16: _CPU_SLOWDOWN})
    rules: Mapping[str, OpRule] = {**target.rules, "MatMul": product}
    return replace(target, rules=rules)


def place_on_ethos(artifact: Artifact, graph: Graph, context: Context) -> Placement:
    operators, chip = all_operators(lower_for_ethos(graph)), _chip(context.options)
    if vela.is_installed() and not context.options.no_verify:
        return placement("the NPU", vela.ask_vela(artifact, operators, chip), operators, graph)
    verdict = predicted(operators, [_left_to_the_cpu(operator, chip) for operator in operators])
    missing = "" if vela.is_installed() else " (pip install 'qcompiler[micro]')"
    note = f"Vela did not run{missing}; it has more limits, and estimates cycles and SRAM"
    return placement("the NPU", replace(verdict, notes=(note,)), operators, graph)


def _chip(options: Options) -> str:
    chip = (options.chip or _USUAL_CHIP).lower()
    if chip not in CHIPS:
        raise UsageError(f"--chip: tflite-ethos-u has no '{options.chip}'; choose from {', '.join(CHIPS)}")
    return chip


def _is_u85(chip: str) -> bool:
    return chip.startswith("ethos-u85")


def _left_to_the_cpu(operator: Operator, chip: str) -> str | None:
    code = operator.code
    if code not in _ON_U55.split() and not (_is_u85(chip) and code in _ONLY_ON_U85.split()):
        return f"an {chip} has no {code}"
    if _is_u85(chip):
        return None
    if code == "BATCH_MATMUL" and operand(operator).dtype == np.int16:
        return f"an {chip} has no int16 {code}"
    wide = code == "DEPTHWISE_CONV_2D" and max(operator.options["StrideH"], operator.options["StrideW"]) > WIDEST_STRIDE
    return f"an {chip} strides a {code} by at most {WIDEST_STRIDE}" if wide else None
