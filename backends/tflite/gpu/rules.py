"""The op table as LiteRT's GPU accelerator has it. It takes some forms ruled out here, and gets them wrong."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qcompiler.backend import Node, OpRule, Precision, ops
from qcompiler.backends.tflite.ops import RULES
from qcompiler.backends.tflite.table import FLOATS, NUMBERS, types

RANK = 4
LANES = 4  # channels lie in groups of this many
# The accelerator needs every size when it loads, takes no subgraph, and holds floats in other bits than the file says.
_NO_ROW = {"ArgMin", "BitCast", "Expand", "If", "Loop", "NonMaxSuppression", "NonZero", "Range", "Shape"}
_ANY_RANK = {"Convert", "Identity", "Reshape", "ScatterND"}
_ON_CODES = {"Convert", "Identity", "Reshape", "Transpose"}  # layout moves the codes of a quantized input or output
_MOST_COMPARED = 2**22  # pairs, where comparing each with each keeps an op off the CPU
# int64 stands for int32, which the emitter makes of it.
COPYABLE = NUMBERS | types("bool")
BINARY = frozenset(
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Or Pow Sub Xor".split()  # noqa: SIM905
)


def spread_by_constant(node: Node) -> str | None:
    varying = [tensor for tensor in node.inputs if tensor.value is None]
    spread = len(varying) == 1 and varying[0].typical_size != node.output.typical_size
    return "a constant must not be what gives the result its size" if spread else None


def negative_base(node: Node) -> str | None:
    x, exponent = node.inputs
    positive = x.made_by("Abs") or (x.value is not None and (x.value >= 0).all())
    fractional = exponent.value is not None and (exponent.value % 1 != 0).all()
    return None if positive or fractional else "POW takes no negative base"


def uneven_branches(node: Node) -> str | None:
    fit = all(t.scalar is not None or t.typical_size == node.output.typical_size for t in node.inputs[1:])
    shaped = any(t.typical_size == node.output.typical_size for t in node.inputs)
    return None if fit and shaped else "SELECT_V2 broadcasts only its condition"


def varying_parameters(node: Node) -> str | None:
    if (bias := node.input(2)) and bias.value is None:
        return "its bias must be a constant"
    grouped = node.inputs[1].value is None and node.attr("group") > 1 and not ops.is_depthwise(node)
    return "the weights of groups must be constants" if grouped else None


def depth_multiplier(node: Node) -> str | None:
    multiplies = ops.is_depthwise(node) and node.inputs[1].dims[0] != node.attr("group")
    return "DEPTHWISE_CONV_2D makes one channel of each" if multiplies else None


def unusual_padding(node: Node) -> str | None:
    value = node.input(2)
    finite = value is None or (value.scalar is not None and (np.isfinite(value.scalar) or "_saturating" in node.marks))
    return None if node.output.is_float and finite else "PAD takes floats, and a finite constant"


def ragged_rows(node: Node) -> str | None:
    ragged = node.output.is_float and node.inputs[0].extent(-1) % LANES
    return f"TOPK_V2 takes rows of a multiple of {LANES} elements" if ragged else None


def small_scatter(node: Node) -> str | None:
    zeros, _, updates = node.inputs
    return "SCATTER_ND would run on the CPU" if zeros.typical_size * updates.extent(0) <= _MOST_COMPARED else None


def short_integer_rows(node: Node) -> str | None:
    pairs = node.inputs[0].typical_size * node.inputs[0].extent(-1)
    return "TOPK_V2 would run on the CPU" if not node.output.is_float and pairs <= _MOST_COMPARED else None


def _leak(node: Node) -> str | None:
    return None if 0 <= node.attr("alpha") <= 1 else "LEAKY_RELU takes a slope from 0 to 1"


def _gather(node: Node) -> str | None:
    return None if node.inputs[1].rank == 1 else "GATHER takes a vector of indices"


def _slice(node: Node) -> str | None:
    return "no stride may be negative" if any(span.step < 0 for span in ops.slice_ranges(node).values()) else None


def _cumulative_sum(node: Node) -> str | None:
    plain = node.inputs[1].value is not None and not (node.attr("exclusive") or node.attr("reverse"))
    if plain and node.inputs[0].dims[node.inputs[1].ints[0]] == 1:
        return "CUMSUM takes no axis of size 1"
    return None if plain else "CUMSUM runs forward along a constant axis, and includes each element"


def _matmul(node: Node) -> str | None:
    left, right = node.inputs
    even = np.prod(left.static_shape[:-2]) == np.prod(right.static_shape[:-2]) == np.prod(node.output.static_shape[:-2])
    return None if even and left.value is None else "BATCH_MATMUL takes equal batches, and a constant on the right"


def _pointwise_groups(node: Node) -> str | None:
    pointwise = node.inputs[1].dims[2:] == (1, 1) and node.attr("group") > 1 and not ops.is_depthwise(node)
    return "with int8 weights, the GPU takes a pointwise convolution for one without groups" if pointwise else None


def _row(op: str, *objections: Callable[[Node], str | None], **changes: Any) -> OpRule:
    usual = RULES[op]
    checks = [each for each in (usual.objects, *objections, spread_by_constant if op in BINARY else None) if each]
    return replace(
        usual,
        precisions=usual.precisions if op in _ON_CODES else usual.precisions & {Precision.FLOAT, Precision.DYNAMIC},
        max_rank=None if op in _ANY_RANK else RANK,
        objects=lambda node: next(filter(None, (check(node) for check in checks)), None),
        **changes,
    )


GPU_RULES = {op: _row(op) for op in RULES if op not in _NO_ROW} | {
    **{op: _row(op, dtypes=COPYABLE) for op in ("Concat", "Transpose")},
    **{op: _row(op, dtypes=NUMBERS) for op in ("ArgMax", "Div", "Tile")},
    **{op: _row(op, dtypes=FLOATS) for op in ("DepthToSpace", "SpaceToDepth", "Split")},
    "Conv": _row("Conv", depth_multiplier, varying_parameters, objects_quantized=_pointwise_groups),
    "ConvTranspose": _row("ConvTranspose", varying_parameters, fuses=()),
    "CumSum": _row("CumSum", _cumulative_sum, dtypes=FLOATS),
    "Gather": _row("Gather", _gather, dtypes=COPYABLE),
    "LeakyRelu": _row("LeakyRelu", _leak),
    "MatMul": _row("MatMul", _matmul),
    "Pad": _row("Pad", unusual_padding),
    "Pow": _row("Pow", negative_base),
    "ScatterND": _row("ScatterND", small_scatter),
    "Slice": _row("Slice", _slice, dtypes=NUMBERS),
    "TopK": _row("TopK", ragged_rows, short_integer_rows),
    "Where": _row("Where", uneven_branches, dtypes=COPYABLE),
}
