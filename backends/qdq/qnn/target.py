"""onnx-qdq-qnn: unsigned Q/DQ pairs around nearly every op, in the forms that HTP runs and gets right."""

from pathlib import Path

from qcompiler.backend import GPU_PASSES, Precision, Runner, Scheme, Target, standard_passes
from qcompiler.backends.qdq.emit import emit
from qcompiler.backends.qdq.file_format import ONNX
from qcompiler.backends.qdq.float_layers import isolate_float_ops
from qcompiler.backends.qdq.qnn.decompositions import DECOMPOSITIONS
from qcompiler.backends.qdq.qnn.faults import avoid_faults
from qcompiler.backends.qdq.qnn.integers import settle_integers
from qcompiler.backends.qdq.qnn.lowering import toward_htp
from qcompiler.backends.qdq.qnn.on_cpu import keep_on_cpu
from qcompiler.backends.qdq.qnn.placement import place
from qcompiler.backends.qdq.qnn.rules import QNN_RULES, configure_qnn
from qcompiler.backends.qdq.qnn.storage import store_unsigned

SIMULATION = Runner("ONNX Runtime's simulation of HTP", Path(__file__).with_name("simulation.py"))
HTP = Runner(
    "Qualcomm's HTP simulator",
    Path(__file__).with_name("runtime.py"),
    requires="onnxruntime_qnn",
    fallback=SIMULATION,
    extra="qcompiler[qnn]",
    most_samples=4,
)
_FOR_FLOAT16 = [step for step in GPU_PASSES if step.name == "saturate-masks"]
_EXTRA = (*_FOR_FLOAT16, store_unsigned, avoid_faults, keep_on_cpu, settle_integers, isolate_float_ops)

QNN = Target(
    name="onnx-qdq-qnn",
    summary="ONNX with uint8 and uint16 Q/DQ pairs around nearly every op, for Qualcomm's HTP",
    suffix=".qnn.onnx",
    rules=QNN_RULES,
    passes=tuple(toward_htp(step) if step.name == "legalize" else step for step in standard_passes(_EXTRA)),
    emit=emit,
    runner=HTP,
    file_format=ONNX,
    scheme=Scheme(unsigned=True, wide_bias=False),
    ladder=(Precision.INT16, Precision.FLOAT),
    decompositions=DECOMPOSITIONS,
    options=frozenset({"opset"}),
    configure=configure_qnn,
    place=place,
)
