"""Weights in float16. The emitter puts a DEQUANTIZE after each."""

import numpy as np

from qcompiler.backend import Context, Graph, Precision, Stage, graph_pass

_FEWEST = 64  # elements; fewer would not repay the operator
_LEAST_PEAK = 2**-10  # below it, float16 has too few digits left


@graph_pass("store-half", Stage.EXPORT, needed_by=lambda options: "float16")
def store_half(graph: Graph, context: Context) -> None:
    """Store constants as float16, unless they do not fit it or --keep-float spares them."""
    kept = {origin for selection in context.selections for origin in selection.origins}
    for tensor in (tensor for scope in graph.graphs() for tensor in scope.values() if tensor.value is not None):
        spared = any(not kept.isdisjoint(node.origins) for node in tensor.consumers)
        # Beside int8 weights, XNNPACK takes only a bias that is float32 as it stands.
        spared = spared or any(node.precision is Precision.DYNAMIC for node in tensor.consumers)
        if tensor.stored_dtype == np.float32 and tensor.typical_size >= _FEWEST and not spared:
            with np.errstate(over="ignore"):
                peak = np.abs(tensor.array).max().astype(np.float16)
            tensor.half = bool(_LEAST_PEAK < peak < np.inf)
