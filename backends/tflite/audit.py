"""The rules of TFLite's kernels, by operator, for files from any tool.

These are the limits at which a runtime really breaks. The op table keeps the compiler's own files well inside them.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from qcompiler.backend import FileNode, FileTensor, Quant, Violation

Grids = list[tuple[FileTensor, Quant]]

_COPYING_OPS = (
    "AVERAGE_POOL_2D BROADCAST_TO CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MAXIMUM MAX_POOL_2D "
    "MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR "
    "SELECT_V2 SLICE SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK"
)
_SAME_SCALE = frozenset(_COPYING_OPS.split())
_ONE_TYPE = frozenset({"ADD", "SUB", "MUL", "DIV", "CONCATENATION", "MAXIMUM", "MINIMUM"})
_UNIT, _SIGNED_UNIT = Quant.of(1 / 256, -128, np.int8), Quant.of(1 / 128, 0, np.int8)
_FIXED = {
    "LOGISTIC": _UNIT,
    "SOFTMAX": _UNIT,
    "TANH": _SIGNED_UNIT,
    "L2_NORMALIZATION": _SIGNED_UNIT,
    "LOG_SOFTMAX": Quant.of(16 / 256, 127, np.int8),
}
_FIXED_INT16, _FIXED_WIDENED = Quant.of(2**-15, 0, np.int16), Quant.of(2**-16, -32768, np.int16)
_UNDELEGATED = "XNNPACK leaves the op to a slower kernel"
# For each op and width in bytes: the ratios that work, what happens outside them, and whether that is fatal.
_ADD_LIMITS = (
    (0, 2**19, "every runtime aborts", True),
    (0, 64, "the x86 kernel that runs without XNNPACK can wrap around", False),
    (2**-10, np.inf, _UNDELEGATED, False),
)
_RATIO_LIMITS = {
    ("ADD", 1): _ADD_LIMITS,
    ("SUB", 1): _ADD_LIMITS,
    ("ADD", 2): ((0, 2**14, "every runtime aborts", True),),
    ("SUB", 2): ((0, 2**14, "every runtime aborts", True),),
    ("MUL", 1): ((0, 2**17, "the kernel overflows", True), (2**-16, 256, _UNDELEGATED, False)),
    ("HARD_SWISH", 1): ((0, 128, "the kernel refuses it", True),),
    ("weighted", 1): ((0, 256, "XNNPACK refuses the whole model", True),),
}
_SOFTMAX_ABORT_LENGTH = 512


def audit(node: FileNode) -> Iterator[Violation]:
    yield from _types(node)
    if node.weighted:
        yield from _weights(node)
    inputs, outputs = _coded(node.inputs), _coded(node.outputs)
    if not (inputs and outputs):
        return
    for rule in (_same_scale, _fixed_range, _ratios, _zero_points, _single_ops):
        yield from rule(node, inputs, outputs)


def _coded(tensors: Iterable[FileTensor]) -> Grids:
    """Those that hold 8- or 16-bit codes: no indices, and no biases."""
    return [(tensor, tensor.quant) for tensor in tensors if tensor.quant and tensor.quant.dtype.itemsize <= 2]


def _qparams_text(quant: Quant) -> str:
    return f"scale {quant.step:.9g}, zero point {quant.zero_point.flat[0]}"


def _types(node: FileNode) -> Iterator[Violation]:
    types = sorted({tensor.dtype for tensor in (*node.inputs, *node.outputs)})
    if node.op in _ONE_TYPE and len(types) > 1:
        yield Violation(f"it mixes {' and '.join(types)}, which the built-in kernels refuse")
    elif node.op in _ONE_TYPE and types == ["float64"]:
        yield Violation("it has no float64 kernel")


def _weights(node: FileNode) -> Iterator[Violation]:
    weights = node.inputs[1]
    if len(node.inputs) < 3 and node.op in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        yield Violation("it has no bias, without which kernels fail or crash")
    if weights.dtype == "int8" and weights.quant and weights.quant.zero_point.any():
        yield Violation(f"its int8 weights '{weights.name}' have a zero point", node.op != "FULLY_CONNECTED")


def _same_scale(node: FileNode, inputs: Grids, outputs: Grids) -> Iterator[Violation]:
    rescales = node.op == "CONCATENATION" and outputs[0][0].dtype == "uint8"
    all_qparams = [*inputs, *outputs]
    if node.op in _SAME_SCALE and not rescales and not all(quant.same(outputs[0][1]) for _, quant in all_qparams):
        found = "; ".join(f"'{tensor.name}' has {_qparams_text(quant)}" for tensor, quant in all_qparams)
        yield Violation(f"it copies integers, so its tensors must share one scale and zero point, but {found}")


def _fixed_range(node: FileNode, inputs: Grids, outputs: Grids) -> Iterator[Violation]:
    if node.op not in _FIXED:
        return
    output = outputs[0][1]
    wide = _FIXED_INT16 if inputs[0][1].dtype.itemsize == 2 else _FIXED_WIDENED
    wanted = wide if output.dtype.itemsize == 2 else _FIXED[node.op].stored_as(output.dtype)
    if not (np.allclose(output.scale, wanted.scale, 1e-3, 0) and (output.zero_point == wanted.zero_point).all()):
        yield Violation(
            f"its kernel fixes the output at {_qparams_text(wanted)}, but the file has {_qparams_text(output)}"
        )


def _ratios(node: FileNode, inputs: Grids, outputs: Grids) -> Iterator[Violation]:
    output, steps = outputs[0][1], [quant.step for _, quant in inputs]
    product = node.weighted or node.op == "MUL"
    what = "the product of its input scales" if product else "an input scale"
    limits = _RATIO_LIMITS.get(("weighted" if node.weighted else node.op, output.dtype.itemsize), ())
    for ratio in [step / output.step for step in ([np.prod(steps)] if product else steps)] if output.step > 0 else ():
        for least, most, effect, fatal in limits:
            if not least <= ratio < most:
                limit = f"below {least:g}" if ratio < least else f"at {most:g} or more"
                yield Violation(f"{what} is {ratio:.4g} times its output scale; {limit}, {effect}", fatal)
                break


def _zero_points(node: FileNode, inputs: Grids, outputs: Grids) -> Iterator[Violation]:
    converts = node.op in ("QUANTIZE", "SOFTMAX")
    for tensor, quant in () if converts else (*inputs, *outputs):
        if quant.dtype == np.int16 and quant.zero_point.any():
            yield Violation(f"the int16 tensor '{tensor.name}' has a zero point")


def _single_ops(node: FileNode, inputs: Grids, outputs: Grids) -> Iterator[Violation]:
    (tensor, first), last = inputs[0], inputs[-1][1]
    if node.op == "BATCH_MATMUL" and last.axis is not None:
        yield Violation("its right operand is per-channel, which every integer kernel misreads")
    if node.op == "SQUARED_DIFFERENCE" and outputs[0][1].step <= max(first.step, last.step) ** 2 / 4096:
        yield Violation("its output scale is at most 1/4096 of an input scale squared, where LiteRT aborts")
    length = tensor.shape[-1] if tensor.shape and node.op == "SOFTMAX" and outputs[0][0].dtype == "int8" else 0
    if isinstance(length, int) and length >= _SOFTMAX_ABORT_LENGTH:
        yield Violation(f"the reference and Micro kernels can abort on its rows of {length}", fatal=False)
