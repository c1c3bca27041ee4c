"""The ONNX targets for ONNX Runtime's CPU provider."""

from dataclasses import replace

from qcompiler.backend import Precision, Scheme, Target, standard_passes
from qcompiler.backends.qdq.emit import emit
from qcompiler.backends.qdq.file_format import ONNX, ONNX_RUNTIME
from qcompiler.backends.qdq.rules import RULES

QDQ = Target(
    name="onnx-qdq",
    summary="ONNX with Q/DQ pairs that ONNX Runtime's CPU provider fuses into integer kernels",
    suffix=".qdq.onnx",
    rules=RULES,
    passes=standard_passes(),
    emit=emit,
    runner=ONNX_RUNTIME,
    file_format=ONNX,
    # Without VNNI, x86 sums pairs of uint8 x int8 products in 16 bits: only uint8 or 7-bit weights cannot saturate.
    scheme=Scheme(unsigned=True, unsigned_weights=True, fast_weight_limit=64, wide_bias=False),
    options=frozenset({"opset"}),
)
FLOAT = replace(
    QDQ,
    name="onnx",
    summary="ONNX in float32, cleaned and folded",
    suffix=".float.onnx",
    passes=standard_passes(quantize=False),
    scheme=Scheme(Precision.FLOAT),
)
