"""From a checked graph to a TFLite file. One node, one operator, and no decisions."""

import numpy as np

from qcompiler.backend import Artifact, CompileError, Context, Graph
from qcompiler.backends.tflite.ops import LOWERINGS
from qcompiler.backends.tflite.program import Emitter, Operator, Slot, Subgraph
from qcompiler.backends.tflite.versions import oldest_runtime
from qcompiler.backends.tflite.writer import serialize


def lower(graph: Graph) -> list[Subgraph]:
    subgraphs: list[Subgraph] = []
    Emitter(subgraphs, "main", lambda out, node: LOWERINGS[node.op](out, node)).lower(graph)
    return subgraphs


def emit(graph: Graph, context: Context) -> Artifact:
    return _write(lower(graph), graph, context)


def emit_half(graph: Graph, context: Context) -> Artifact:
    subgraphs = lower(graph)
    for subgraph in subgraphs:
        _store_as_half(subgraph)
    return _write(subgraphs, graph, context)


def _store_as_half(subgraph: Subgraph) -> None:
    """Keep weights as float16 behind a DEQUANTIZE, unless they are too large for it."""
    widening = []
    for operator in subgraph.operators:
        for slot in operator.inputs:
            if slot and slot.data is not None and slot.dtype == np.float32 and slot.data.size >= 64:
                with np.errstate(over="ignore"):
                    half = slot.data.astype(np.float16)
                if np.isfinite(half).all() and np.abs(half).max() > 2**-10:
                    source = Slot(f"{slot.name}/half", half.dtype, slot.shape, data=half)
                    widening.append(Operator("DEQUANTIZE", [source], [slot], "", {}, operator.label))
                    slot.data = None
    subgraph.operators[:0] = widening


def _write(subgraphs: list[Subgraph], graph: Graph, context: Context) -> Artifact:
    needs = [(oldest_runtime(operator), operator) for subgraph in subgraphs for operator in subgraph.operators]
    major, minor = max(oldest for oldest, _ in needs)
    wanted = context.options.runtime_version
    if wanted and (major, minor) > wanted:
        late = {f"\n  {op.label}: {op.code} needs {v[0]}.{v[1]}": None for v, op in needs if v > wanted}
        raise CompileError(
            f"runtime {wanted[0]}.{wanted[1]} cannot run some nodes:{''.join(late)}\nTry --keep-float on them."
        )
    metadata = {key: value.encode() for key, value in graph.metadata.items()}
    metadata["min_runtime_version"] = f"{major}.{minor}.0".encode().ljust(16, b"\0")
    return Artifact(serialize(subgraphs, metadata), (f"needs TFLite or LiteRT {major}.{minor} or newer",))
