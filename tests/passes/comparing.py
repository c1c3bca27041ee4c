import onnx

from tests.models import build, run, samples, worst_sqnr


def with_and_without(name, proto, target="tflite-int8", kernels="xnnpack", **options):
    """The file with this pass, and its SQNR against the file without."""
    fast, plain = (bytes(build(proto, target, opt_level=1, disable_pass=off, **options).data) for off in ([], [name]))
    feeds = samples(proto, 2, seed=2, N=3)
    return fast, worst_sqnr(run(plain, feeds, kernels), run(fast, feeds, kernels))


def onnx_weight_shapes(data):
    return [tuple(tensor.dims) for tensor in onnx.load_from_string(data).graph.initializer if len(tensor.dims) == 4]
