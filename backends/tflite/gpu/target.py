"""TFLite for LiteRT's GPU accelerator."""

from dataclasses import replace

from qcompiler.backend import (
    GPU_PASSES,
    CompileError,
    Context,
    Graph,
    Options,
    Precision,
    Scheme,
    Stage,
    Target,
    graph_pass,
    standard_passes,
)
from qcompiler.backends.tflite.file_format import TFLITE
from qcompiler.backends.tflite.gpu.decompositions import DECOMPOSITIONS
from qcompiler.backends.tflite.gpu.driver import ACCELERATOR
from qcompiler.backends.tflite.gpu.emit import emit, store_tables
from qcompiler.backends.tflite.gpu.faults import avoid_faults
from qcompiler.backends.tflite.gpu.lanes import clear_spare_lanes
from qcompiler.backends.tflite.gpu.placement import place
from qcompiler.backends.tflite.gpu.rules import GPU_RULES
from qcompiler.backends.tflite.half import store_half


@graph_pass("require-fixed-ports", Stage.CANONICALIZE)
def require_fixed_ports(graph: Graph, context: Context) -> None:
    """Refuse inputs of a dynamic size, and empty inputs and outputs."""
    if dynamic := [tensor for tensor in graph.inputs if not tensor.is_static]:
        shapes = ", ".join(f"'{tensor.name}' is {list(tensor.dims)}" for tensor in dynamic)
        raise CompileError(f"the GPU needs fixed sizes, and {shapes}. Set them with --shape or --dim.")
    for tensor in (*graph.inputs, *graph.outputs):
        if 0 in (tensor.shape or ()):
            raise CompileError(
                f"the GPU takes no empty input or output, and '{tensor.name}' is {list(tensor.dims)}. "
                "Drop it with --set-input or --outputs."
            )


_PASSES = (require_fixed_ports, *GPU_PASSES, avoid_faults, clear_spare_lanes)


def _with_weight_bits(target: Target, options: Options) -> Target:
    if options.weight_bits is None:
        return target
    passes = standard_passes((*_PASSES, store_tables, store_half))
    # The accelerator dies on the plain int8 table that this pass leaves.
    passes = tuple(step for step in passes if step.name != "store-embeddings")
    return replace(target, passes=passes, scheme=replace(target.scheme, precision=Precision.DYNAMIC))


GPU = Target(
    name="tflite-gpu",
    summary="TFLite that LiteRT's GPU accelerator takes whole, with float16 weights or --weight-bits 8",
    suffix=".gpu.tflite",
    rules=GPU_RULES,
    passes=standard_passes((*_PASSES, store_half), quantize=False),
    emit=emit,
    runner=ACCELERATOR,
    file_format=TFLITE,
    scheme=Scheme(Precision.FLOAT),
    decompositions=DECOMPOSITIONS,
    static_shapes=True,
    options=frozenset({"consumer"}),
    configure=_with_weight_bits,
    place=place,
)
