"""What goes wrong, or slowly, when ONNX Runtime's CPU provider runs a QDQ file from any tool."""

from collections.abc import Iterator

from qcompiler.backend import FileNode, Violation

# ONNX Runtime drops the Q/DQ pairs around these only if they are equal.
_RUN_ON_CODES = ("Flatten", "Gather", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_LARGEST_SAFE_WEIGHT = 64


def audit(node: FileNode) -> Iterator[Violation]:
    first, result = (side[0].quant if side else None for side in (node.inputs, node.outputs))
    if first and result and not first.same(result):
        before, after = (f"scale {q.step:.9g}, zero point {q.zero_point.flat[0]}" for q in (first, result))
        if node.op == "DequantizeLinear" and node.inputs[0].value is None:
            yield Violation(f"it reads with {after} what was quantized with {before}")
        elif node.op in _RUN_ON_CODES:
            yield Violation(f"it runs in float, since its input has {before} and its output {after}", fatal=False)
    codes = node.inputs[1].value if node.weighted and first and node.inputs[1].dtype == "int8" else None
    if codes is not None and codes.size and max(int(codes.max()), -int(codes.min())) > _LARGEST_SAFE_WEIGHT:
        yield Violation("its int8 weights use all 8 bits, so sums can saturate on x86 CPUs without VNNI", fatal=False)
