"""Targets that a test makes up."""

from dataclasses import replace
from unittest.mock import patch

from qcompiler.backend import Artifact, OpRule, Precision, Scale, Target, standard_passes
from qcompiler.scoring.simulation import simulate
from tests.models import build, samples
from tests.passes.harness import run_until

INT8 = frozenset({Precision.INT8})
_COPIES = ("Concat", "MaxPool", "Pad", "Relu", "Reshape", "Resize", "Slice", "Transpose")


def device(ops, extra=(), **fields):
    """An integer target with plain rows for these ops. A keyword that names an op gives fields of its row."""
    rules = {op: OpRule(INT8, Scale.SAME if op in _COPIES else Scale.FREE) for op in ("Convert", *ops.split())}
    rules |= {op: replace(rules[op], **fields.pop(op)) for op in rules if op in fields}
    fields = {"ladder": (), "integer_only": True} | fields
    return Target("npu", "", ".npu", rules, standard_passes(extra), lambda graph, context: Artifact([b""]), **fields)


def _as_installed(target):
    return patch("qcompiler.driver.preflight.load_target", lambda name: target)


def compiled(proto, target, **options):
    with _as_installed(target):
        return build(proto, target.name, **options)


def lowered(proto, target, until="check", **options):
    """The graph after a pass, at -O0 but for the `passes` named."""
    options["passes"] = [until, *options.get("passes", ())]
    with _as_installed(target):
        return run_until(until, proto, **options)[0]


def kernels(graph):
    return [node.op for node in graph.nodes if node.op != "Convert"]


def simulated(proto, graph):
    return [value for result in simulate(graph, samples(proto, 2, seed=2)) for value in result.values()]
