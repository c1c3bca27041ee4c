"""TFLite Micro, and the Ethos-U NPUs that run beside it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from qcompiler.backend import (
    Artifact,
    Chunk,
    CompileError,
    Context,
    Costs,
    Graph,
    Precision,
    Runner,
    Target,
    as_bytes,
    standard_passes,
)
from qcompiler.backends.tflite.emit import all_operators, encoded, lower, refuse_objections
from qcompiler.backends.tflite.file_format import LITERT, TFLITE
from qcompiler.backends.tflite.micro import c_array
from qcompiler.backends.tflite.micro.arena import arena_bytes
from qcompiler.backends.tflite.micro.coarse import refine_coarse
from qcompiler.backends.tflite.micro.ethos_u import cpu_notes, ethos_objection, ethos_rules
from qcompiler.backends.tflite.micro.kernels import MICRO_RULES, join_in_groups, objection
from qcompiler.backends.tflite.micro.roots import multiply_roots
from qcompiler.backends.tflite.micro.unsigned import quantize_through_int8
from qcompiler.backends.tflite.steep import split_steep
from qcompiler.backends.tflite.writer import FLATBUFFER_LIMIT, serialize

_ADVICE = "Try --outputs to cut the graph before them, or another --target."


def emit_micro(graph: Graph, context: Context) -> Artifact:
    subgraphs = lower(graph)
    refuse_objections(subgraphs, objection, _ADVICE)
    if sum(tensor.value.nbytes for tensor in graph.values() if tensor.value is not None) > FLATBUFFER_LIMIT // 2:
        raise CompileError("the weights take over 1 GB, which is too much for TFLite Micro. Try --target tflite-int8.")
    arena = arena_bytes(subgraphs)
    chunks = serialize(subgraphs, encoded(graph.metadata | {"arena_bytes": str(arena)}))

    def layout(name: str) -> Mapping[str, Iterable[Chunk]]:
        if not name.lower().endswith(c_array.SUFFIXES):
            return {name: chunks}
        return c_array.c_files(name, b"".join(map(as_bytes, chunks)), subgraphs, arena)

    return Artifact(chunks, (f"needs a tensor arena of {arena:,} bytes ({arena // 1024} KiB)",), layout)


def emit_ethos(graph: Graph, context: Context) -> Artifact:
    subgraphs = lower(graph)
    refuse_objections(subgraphs, ethos_objection, _ADVICE)
    return Artifact(serialize(subgraphs, encoded(graph.metadata)), cpu_notes(all_operators(subgraphs)))


# A Cortex-M core multiplies int16 about half as fast as int8, and floats far slower.
_CYCLES = {Precision.INT8: 1.0, Precision.INT16: 2.0, Precision.DYNAMIC: 8.0, Precision.FLOAT: 8.0}
_PASSES = (quantize_through_int8, refine_coarse)

MICRO = Target(
    name="tflite-micro",
    summary="TFLite with only TFLite Micro's kernels; -o model.cc writes a C array",
    suffix=".micro.tflite",
    rules=MICRO_RULES,
    passes=standard_passes(_PASSES),
    emit=emit_micro,
    runner=Runner("TFLite Micro", Path(__file__).with_name("runtime.py"), requires="tflite_micro", fallback=LITERT),
    ladder=(Precision.INT16, Precision.FLOAT),
    costs=Costs(multiply=_CYCLES, element={precision: 4 * cost for precision, cost in _CYCLES.items()}, conversion=16),
    decompositions={"Concat": [join_in_groups]},
    static_shapes=True,
    file_format=TFLITE,
    other_extensions=dict.fromkeys(c_array.SUFFIXES, (".h",)),
)
ETHOS_U = replace(
    MICRO,
    name="tflite-ethos-u",
    summary="TFLite in integers only, for Arm's Vela compiler and Ethos-U NPUs",
    suffix=".ethos-u.tflite",
    rules=ethos_rules(),
    passes=standard_passes([*_PASSES, multiply_roots, split_steep]),  # LiteRT's Rsqrt interpolates
    emit=emit_ethos,
    runner=LITERT,
    other_extensions={},
    ladder=(Precision.INT16,),
    integer_only=True,
)
