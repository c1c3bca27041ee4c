"""What goes wrong, or slowly, when ONNX Runtime's CPU provider runs a QDQ file from any tool."""

from collections.abc import Iterator

from qcompiler.backend import Array, FileNode, Violation
from qcompiler.backends.qdq.saturation import can_saturate

# ONNX Runtime drops the Q/DQ pairs around these only if they are equal.
_RUN_ON_CODES = ("Flatten", "Gather", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def audit(node: FileNode) -> Iterator[Violation]:
    first, result = (side[0].quant if side else None for side in (node.inputs, node.outputs))
    if first and result and not first.same(result):
        before, after = (f"scale {q.step:.9g}, zero point {q.zero_point.flat[0]}" for q in (first, result))
        if node.op == "DequantizeLinear" and node.inputs[0].value is None:
            yield Violation(f"it reads with {after} what was quantized with {before}")
        elif node.op in _RUN_ON_CODES:
            yield Violation(f"it runs in float, since its input has {before} and its output {after}", fatal=False)
    codes = node.inputs[1].value if node.weighted and first and node.inputs[1].dtype == "int8" else None
    if codes is not None and first and _can_saturate(node, codes):
        yield Violation(
            "neighbouring int8 weights add up to over 128, which can saturate on x86 without VNNI", fatal=False
        )


def _can_saturate(node: FileNode, codes: Array) -> bool:
    if node.op == "Conv":  # a depthwise one multiplies in 16 bits
        depthwise = codes.shape[1] == 1 and len(codes) > 1 and (node.inputs[0].shape or ())[1:2] == (len(codes),)
        return not depthwise and can_saturate(codes)
    if node.op == "ConvTranspose":
        return False
    rows = codes.reshape(-1, codes.shape[-1]).T
    if node.op == "MatMul":
        return can_saturate(rows)
    inputs = node.inputs[0].shape or ()  # a Gemm may transpose them, which only the shapes tell
    return any(can_saturate(each) for each in (rows, rows.T) if inputs[-1:] in ((), each.shape[1:]))
