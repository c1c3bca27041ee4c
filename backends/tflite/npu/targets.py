"""The TFLite target for phone NPUs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from qcompiler.backend import (
    XNNPACK_PASSES,
    Artifact,
    Context,
    Costs,
    Graph,
    Options,
    Placement,
    Precision,
    Scheme,
    Target,
    standard_passes,
)
from qcompiler.backends.tflite.emit import all_operators, refuse_objections, write
from qcompiler.backends.tflite.file_format import LITERT, TFLITE
from qcompiler.backends.tflite.micro.roots import multiply_roots
from qcompiler.backends.tflite.npu import qualcomm
from qcompiler.backends.tflite.npu.decompositions import DECOMPOSITIONS
from qcompiler.backends.tflite.npu.exponential import precise_exponentials
from qcompiler.backends.tflite.npu.kernels import NPU_RULES, objection
from qcompiler.backends.tflite.npu.spelling import lower_for_npu
from qcompiler.backends.tflite.npu.vendors import QUALCOMM, VENDORS, Vendor, chosen_chip
from qcompiler.backends.tflite.offload import at_a_port, placement, predicted
from qcompiler.backends.tflite.program import Operator
from qcompiler.backends.tflite.steep import split_steep


def emit_npu(graph: Graph, context: Context) -> Artifact:
    subgraphs = lower_for_npu(graph, chosen_chip(context.options)[0])
    refuse_objections(subgraphs, objection, "Try --outputs to cut the graph before them, or --target tflite-int8.")
    return write(subgraphs, graph, context)


def place_on_npu(artifact: Artifact, graph: Graph, context: Context) -> Placement:
    vendor, chip = chosen_chip(context.options)
    operators = all_operators(lower_for_npu(graph, vendor))
    asks = vendor is QUALCOMM and not context.options.no_verify
    if asks and (folder := qualcomm.installation()):
        verdict = qualcomm.ask_qualcomm(folder, artifact, operators, chip)
    else:
        verdict = predicted(operators, [vendor.objection(operator) for operator in operators])
        verdict = replace(verdict, notes=(f"to ask Qualcomm's compiler: {qualcomm.HOW_TO_GET}",) if asks else ())
    notes = (*verdict.notes, *_elsewhere(vendor, operators))
    return placement(vendor.npu, replace(verdict, notes=notes), operators, graph)


def _elsewhere(chosen: Vendor, operators: Sequence[Operator]) -> Iterator[str]:
    for vendor in VENDORS:
        left = Counter(op.code for op in operators if not at_a_port(op) and vendor.objection(op))
        if left and vendor is not chosen:
            kinds = ", ".join(f"{count} {code}" for code, count in left.most_common())
            yield f"by its published limits, {vendor.npu} would not take {kinds}"


def _checked(target: Target, options: Options) -> Target:
    """A wrong chip or folder is reported before any work."""
    if chosen_chip(options)[0] is QUALCOMM and not options.no_verify:
        qualcomm.installation()
    return target


# An NPU multiplies in a matrix unit, and does all else in a vector unit that is far narrower. Floats are the host's.
_CYCLES = {Precision.INT8: 1.0, Precision.INT16: 2.0, Precision.DYNAMIC: 16.0, Precision.FLOAT: 16.0}
_COSTS = Costs(multiply=_CYCLES, element={precision: 32 * cost for precision, cost in _CYCLES.items()}, conversion=32)
# These save work on any device.
_ANYWHERE = ("fold-shuffles", "convolve-before-upsampling", "hoist-clamps", "norms-as-layers")
_SAVINGS = [step for step in XNNPACK_PASSES if step.name in _ANYWHERE]

NPU = Target(
    name="tflite-npu",
    summary="TFLite in integers only, in the operators that Qualcomm's and MediaTek's NPUs take",
    suffix=".npu.tflite",
    rules=NPU_RULES,
    passes=standard_passes([*_SAVINGS, precise_exponentials, multiply_roots, split_steep]),
    emit=emit_npu,
    runner=LITERT,
    file_format=TFLITE,
    scheme=Scheme(wide_bias=False),
    ladder=(Precision.INT16,),
    costs=_COSTS,
    decompositions=DECOMPOSITIONS,
    integer_only=True,
    float_joins=True,
    static_shapes=True,
    options=frozenset({"chip", "consumer"}),
    configure=_checked,
    place=place_on_npu,
)
