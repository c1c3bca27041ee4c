"""Fitted by benchmarks/fit_costs.py to timings on ONNX Runtime, 7% off in the median."""

from qcompiler.backend import Costs, Precision

COSTS = Costs(
    multiply={
        Precision.INT8: 0.0051,
        Precision.INT16: 0.025,
        Precision.DYNAMIC: 0.022,
        Precision.FLOAT: 0.021,
    },
    element={
        Precision.INT8: 0.16,
        Precision.INT16: 0.59,
        Precision.DYNAMIC: 0.096,
        Precision.FLOAT: 0.18,
    },
    conversion=0.45,
    layer_output=0,
    depthwise=0.03,
)
