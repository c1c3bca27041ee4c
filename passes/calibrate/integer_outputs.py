import shlex

from qcompiler.analysis.noise import step_of
from qcompiler.ir import Graph
from qcompiler.support.errors import CompileError
from qcompiler.target.target import Context, Stage, graph_pass, needed_by_flags

_FEWEST_STEPS = 4


@graph_pass("check-integer-outputs", Stage.CALIBRATE, needed_by=needed_by_flags("io", "output_type"), order=30)
def check_integer_outputs(graph: Graph, context: Context) -> None:
    """Refuse an integer output that joins parts so unlike that its one scale would erase some."""
    tensors = {tensor.name: tensor for tensor in graph.values()}
    for output in graph.outputs:
        scored = graph.scored.get(output.name)
        if output.storage is None or scored is None:
            continue
        parts = [tensors[part.tensor] for part in scored.parts if part.tensor in tensors]
        erased = [p for p in parts if p.observed and 0 < p.observed.peak < _FEWEST_STEPS * step_of(output)]
        if erased and erased[0].observed:
            others = [name for name in graph.evidence if name != output.name]
            cut = ",".join([*(part.name for part in parts if part.is_activation and part.producer), *others])
            raise CompileError(
                f"the output '{output.name}' cannot be {output.storage}: its scale is {step_of(output):.3g}, "
                f"and its part '{erased[0].name}' never exceeds {erased[0].observed.peak:.3g}.\n"
                f"Give each part its own scale with --outputs {shlex.quote(cut)}, or use --output-type float."
            )
