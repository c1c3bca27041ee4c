"""What must hold on a device's own software: the file is right there, and what stays on the host is reported."""

import runpy
from functools import cache

from qcompiler.ir import Precision
from qcompiler.ir.probing import stored
from qcompiler.ir.sessions import open_session
from qcompiler.scoring.probes import without_probes
from qcompiler.support.files import scratch_folder, write_files
from qcompiler.target.registry import load_target
from tests.fuzz.conditioning import disagreement
from tests.fuzz.oracle import HALF_NOISE, INTEGER_NOISE, Fault, Outcome, compiled, judged

WHOLE = "wholly on the device"
_script = cache(runpy.run_path)


def has_only_device_ops(trial):
    """Whether the target has a row for each op of the source."""
    rules = load_target(trial.options["target"]).rules
    return all(node.op_type in rules for node in trial.model.graph.node)


@judged
def judge_on_device(trial):
    """The runner's script runs in this process, which loads the device's software only once."""
    result = compiled(trial)
    compilation = result._compilation
    graph, context, placement = without_probes(compilation.graph), compilation.context, compilation.placement
    if not placement.ran:
        raise Fault("the device's software did not take the file", " ".join(placement.notes))
    nodes = (*compilation.planned.all_nodes(), *graph.all_nodes())
    rounded = graph.prequantized or any(node.precision is not Precision.FLOAT or node.op == "Convert" for node in nodes)
    source, names = open_session(trial.model, threads=1, optimize=False), [tensor.name for tensor in graph.outputs]
    with scratch_folder() as folder:
        path = folder / f"model{context.target.suffix}"
        write_files(folder, compilation.artifact.files(path.name), durable=False)
        run = _script(str(context.target.runner.script))["load"](str(path))
        for sample in trial.samples:
            codes = run(stored(graph, context.data.adapt(sample)))
            actual = {t.name: t.quant.dequantize(codes[t.name]) if t.quant else codes[t.name] for t in graph.outputs}
            expected = dict(zip(names, source.run(None, sample)))
            problem = disagreement(trial.model, sample, expected, actual, INTEGER_NOISE if rounded else HALF_NOISE)
            if problem and not any("--fixed-range unify clips" in warning for warning in result.warnings):
                raise Fault("the file differs from the source on the device", problem)
    return Outcome("passed", "\n".join(sorted({f"{f.op}: {f.reason}" for f in placement.fallbacks})) or WHOLE)
