"""Text in, text out: run the pipeline up to a pass, and print the graph that it leaves."""

import tempfile
from pathlib import Path

from qcompiler._driver import prepare
from qcompiler._options import parse_options
from qcompiler._pass_manager import choose_passes, run_passes
from qcompiler._preflight import configured_target
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import stored
from tests.support import lines, run_onnx, samples, worst_sqnr


def run_until(name, proto, **options):
    """The graph and context after the named pass, with only the required passes before it."""
    parsed = parse_options({"passes": [name], "calibration": samples(proto, 32)} | options)
    target = configured_target(parsed)
    with tempfile.TemporaryDirectory() as scratch:
        graph, context = prepare(proto, parsed, target, Path(scratch))
        passes = choose_passes(target, parsed)
        context.pending = passes[: [step.name for step in passes].index(name) + 1]
        run_passes(graph, context)
    return graph, context


def to_text(graph):
    """One line a node. Interface tensors keep their names, others are numbered, and constants are `c`.

    A tensor that is stored as integers shows its type, and its grid as a letter that tensors of one grid share.
    """
    names, grids = {tensor: tensor.name for tensor in (*graph.inputs, *graph.outputs)}, []

    def name(tensor):
        if tensor.value is not None or not tensor.name:
            return "c" if tensor.name else "_"
        return names.setdefault(tensor, f"t{len(names) - len(graph.inputs) - len(graph.outputs)}")

    def typed(tensor):
        if tensor.quant and not any(tensor.quant.same(grid) for grid in grids):
            grids.append(tensor.quant)
        letter = next((f" {chr(65 + i)}" for i, grid in enumerate(grids) if grid.same(tensor.quant)), "")
        return name(tensor) + ("" if tensor.storage is None else f": {tensor.storage}{letter}")

    return [f"{', '.join(map(typed, n.outputs))} = {n.op}({', '.join(map(name, n.inputs))})" for n in graph.nodes]


def graph_fidelity(proto, graph):
    """The worst output's SQNR between the source and the IR, both on ONNX Runtime."""
    feeds, session = samples(proto, 4, seed=2), export(graph, graph.outputs).session()
    actual = [dict(zip([t.name for t in graph.outputs], session.run(None, stored(graph, sample)))) for sample in feeds]
    return worst_sqnr(run_onnx(proto, feeds, fuse=False), actual)


def check(name, proto, after, least_db=90, **options):
    """The pass leaves this graph, which computes what the source does."""
    graph, _ = run_until(name, proto, **options)
    assert to_text(graph) == lines(after)
    assert graph_fidelity(proto, graph) >= least_db
    return graph
