import numpy as np

from qcompiler.ir import Graph, Precision, Quant, ops
from qcompiler.quantization.grids import exact_step
from qcompiler.quantization.scale_groups import scales_are_free
from qcompiler.target.rules import Scale
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("keep-constants-exact", Stage.SCALES, level=1, order=75, applies=scales_are_free)
def keep_constants_exact(graph: Graph, context: Context) -> None:
    """Give a constant whose values lie on a grid, as anchors do, a scale that holds them exactly."""
    free = [n for n in graph.nodes if n.precision is Precision.INT8 and context.rule(n).scale is Scale.FREE]
    for tensor in (tensor for node in free for tensor in ops.data_inputs(node)):
        values, qparams = tensor.value, tensor.quant
        if values is None or not values.size or qparams is None or tensor.pinned:
            continue
        low, high = min(float(values.min()), 0), max(float(values.max()), 0)
        centred = not qparams.stored_as(np.int8).zero_point
        levels, span = (127, max(-low, high)) if centred else (255, high - low)
        if span and (step := exact_step(values, span / levels, levels)):
            zero = qparams.zero_point if centred else np.iinfo(qparams.dtype).min + round(-low / step)
            tensor.quant = Quant.of(step, zero, qparams.dtype)
