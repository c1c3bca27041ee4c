"""TFLite Micro, and the Ethos-U NPUs that run beside it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from qcompiler.backend import (
    XNNPACK_PASSES,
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
from qcompiler.backends.tflite.emit import all_operators, encoded, refuse_objections
from qcompiler.backends.tflite.extrema import least_by_greatest
from qcompiler.backends.tflite.file_format import LITERT, TFLITE
from qcompiler.backends.tflite.micro import c_array
from qcompiler.backends.tflite.micro.arena import arena_bytes
from qcompiler.backends.tflite.micro.coarse import refine_coarse
from qcompiler.backends.tflite.micro.ethos_u import (
    ethos_objection,
    ethos_rules,
    for_chip,
    lower_for_ethos,
    place_on_ethos,
)
from qcompiler.backends.tflite.micro.kernels import MICRO_RULES, join_in_groups, objection
from qcompiler.backends.tflite.micro.portable import age_notes, respellings
from qcompiler.backends.tflite.micro.roots import multiply_roots
from qcompiler.backends.tflite.micro.unsigned import quantize_through_int8
from qcompiler.backends.tflite.offload import at_a_port
from qcompiler.backends.tflite.respelling import lower_respelled
from qcompiler.backends.tflite.steep import split_steep
from qcompiler.backends.tflite.writer import FLATBUFFER_LIMIT, serialize

_ADVICE = "Try --outputs to cut the graph before them, or another --target."


def emit_micro(graph: Graph, context: Context) -> Artifact:
    subgraphs = lower_respelled(graph, respellings(context.target.integer_only))
    refuse_objections(subgraphs, objection, _ADVICE)
    if sum(tensor.value.nbytes for tensor in graph.values() if tensor.value is not None) > FLATBUFFER_LIMIT // 2:
        raise CompileError("the weights take over 1 GB, which is too much for TFLite Micro. Try --target tflite-int8.")
    arena = arena_bytes(subgraphs)
    chunks = serialize(subgraphs, encoded(graph.metadata | {"arena_bytes": str(arena)}))

    def layout(name: str) -> Mapping[str, Iterable[Chunk]]:
        if not name.lower().endswith((*c_array.SOURCES, c_array.HEADER)):
            return {name: chunks}
        return c_array.c_files(name, b"".join(map(as_bytes, chunks)), subgraphs, arena)

    notes = (f"needs a tensor arena of {arena:,} bytes ({arena // 1024} KiB)", *age_notes(all_operators(subgraphs)))
    return Artifact(chunks, notes, layout)


def emit_ethos(graph: Graph, context: Context) -> Artifact:
    subgraphs = lower_for_ethos(graph)
    refuse_objections(subgraphs, ethos_objection, _ADVICE)
    notes = ["compile it with Vela next"]
    if any(map(at_a_port, all_operators(subgraphs))):
        notes.append("float inputs and outputs are converted on the CPU; --io int8 avoids that")
    return Artifact(serialize(subgraphs, encoded(graph.metadata)), tuple(notes))


# A Cortex-M core multiplies int16 about half as fast as int8, and floats far slower.
_CYCLES = {Precision.INT8: 1.0, Precision.INT16: 2.0, Precision.DYNAMIC: 8.0, Precision.FLOAT: 8.0}
_PASSES = (*(step for step in XNNPACK_PASSES if step.name == "norms-as-layers"), quantize_through_int8, refine_coarse)

MICRO = Target(
    name="tflite-micro",
    summary="TFLite with only TFLite Micro's kernels; -o model.cc or model.h writes a C array",
    suffix=".micro.tflite",
    rules=MICRO_RULES,
    passes=standard_passes(_PASSES),
    emit=emit_micro,
    runner=Runner(
        "TFLite Micro",
        Path(__file__).with_name("runtime.py"),
        requires="tflite_micro",
        fallback=LITERT,
        extra="qcompiler[micro]",
    ),
    ladder=(Precision.INT16, Precision.FLOAT),
    costs=Costs(multiply=_CYCLES, element={precision: 4 * cost for precision, cost in _CYCLES.items()}, conversion=16),
    decompositions={"Concat": [join_in_groups], "ReduceMin": [least_by_greatest]},
    static_shapes=True,
    file_format=TFLITE,
    other_extensions={c_array.HEADER: (), **dict.fromkeys(c_array.SOURCES, (c_array.HEADER,))},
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
    options=frozenset({"chip"}),
    configure=for_chip,
    place=place_on_ethos,
)
