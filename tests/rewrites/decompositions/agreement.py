"""A float file computes what its source does."""

from tests.models import build, fidelity, samples


def agrees(proto, feeds=None, target="tflite-fp32", **options):
    feeds = feeds or samples(proto, 4)
    data = build(proto, target, calibration=feeds, **options).data
    for kernels in ("xnnpack", "optimized"):
        assert fidelity(proto, data, feeds, kernels) >= 90
    return data
