import pytest

from qcompiler.backends.tflite.gpu.driver import ACCELERATOR
from qcompiler.ir.probing import stored
from qcompiler.runtime.artifact import nearest_installed
from qcompiler.runtime.process import RuntimeProcess
from tests.models import build, run_onnx, samples, worst_sqnr


@pytest.fixture(scope="package")
def on_gpu(tmp_path_factory):
    """Compiles a model, and gives the result and its SQNR: on the accelerator, or without a driver in simulation."""

    def compile_and_run(proto, feeds=None, runner=None, **options):
        feeds, path = feeds or samples(proto, 4), tmp_path_factory.mktemp("gpu") / "model.tflite"
        result = build(proto, "tflite-gpu", **{"calibration": feeds} | options)
        result.save(path)
        given = [stored(result._compilation.graph, sample) for sample in feeds]
        actual = process.run(
            runner or nearest_installed(ACCELERATOR), path, given, [o.name for o in proto.graph.output]
        )
        return result, worst_sqnr(run_onnx(proto, feeds), list(actual))

    with RuntimeProcess() as process:
        yield compile_and_run
