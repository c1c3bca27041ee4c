"""Fitted by benchmarks/fit_costs.py to timings on LiteRT, 7% off in the median."""

from qcompiler.backend import Costs, Precision

COSTS = Costs(
    multiply={
        Precision.INT8: 0.0047,
        Precision.INT16: 0.54,
        Precision.DYNAMIC: 0.0047,
        Precision.FLOAT: 0.019,
    },
    element={
        Precision.INT8: 0.17,
        Precision.INT16: 6.6,
        Precision.DYNAMIC: 1.3,
        Precision.FLOAT: 0.14,
    },
    conversion=0.17,
    layer_output=0,
    depthwise=0.038,
    dynamic_pixel=6.9,
)
