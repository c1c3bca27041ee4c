"""Telling a runtime's fault from quantization noise, and finding the first op at which it shows.

The simulation has all the noise that the compiler's choices add. What a file loses beyond that is the backend's.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.ir import Array, Graph, Node, Precision, Tensor
from qcompiler.ir.rewriting import redirect
from qcompiler.runtime.artifact import Artifact, Runner, nearest_installed
from qcompiler.scoring.codes import Tolerance, code_errors, describe_errors
from qcompiler.scoring.probes import without_probes
from qcompiler.scoring.simulation import SIMULATION, CannotCompare, simulate
from qcompiler.scoring.sqnr import RUINED_DB, OutputScore, sqnr
from qcompiler.support.errors import CompileError, listing
from qcompiler.support.text import counted
from qcompiler.target.registry import is_plugin
from qcompiler.target.target import Context
from qcompiler.validation.measuring import measure, run_file
from qcompiler.validation.validate import Validation, complaints

_GAP_DB = 3.0  # the runtime adds as much noise as quantizing does
_WIDE_GAP_DB = 10.0  # no luck of the samples explains it, even if no op is found
_CLOSE_DB = 40.0  # float and int16 kernels may approximate this well, and a file that is so good needs no blame
_WRONG_DB = 20.0  # below this, a device's float16 and approximations no longer excuse a wide gap
_HONEST = Tolerance(largest=3, mean=0.35)  # 8-bit kernels that round twice, or that interpolate, stay within it


@dataclass(frozen=True)
class Divergence:
    runtime: str
    output: str
    actual_db: float
    simulated_db: float
    faults: Sequence[tuple[Node, str]]  # in the graph's order, each with how wrong it is
    plugin: str | None  # the target's name, unless it is built in
    on_device: bool = False  # the runtime is an integer device's own software

    @property
    def device_is_wrong(self) -> bool:
        return self.on_device and self.actual_db < min(self.simulated_db - _WIDE_GAP_DB, _WRONG_DB)

    def describe(self) -> str:
        scores = f"'{self.output}' gets {self.actual_db:.1f} dB there, and {self.simulated_db:.1f} dB simulated"
        if self.faults:
            (first, how), *later = self.faults
            where = f"They first part at {first.label}, whose {first.op} kernel {how}"
            if later:
                where += f"; and then at {counted(len(later), 'more op')} ({listing(n.op for n, _ in later)})"
        else:
            where = "No op could be shown to be wrong on its own, so look at what fuses ops or reuses memory"
        cure = (
            f"The fault is in the plugin for '{self.plugin}', and is no quantization noise: run its conformance tests"
            if self.plugin
            else "That is no quantization noise: please report it"
        )
        return f"the runtime ({self.runtime}) disagrees with {SIMULATION}: {scores}. {where}. {cure}."


def find_divergence(artifact: Artifact, graph: Graph, validation: Validation, context: Context) -> Divergence | None:
    """It costs a run of the simulation, which a built-in CPU target spends only on a poor file. `graph` has probes."""
    runner, in_plugin = nearest_installed(context.target.runner), is_plugin(context.options)
    own = bool(context.target.place and runner is context.target.runner and runner and runner.fallback)
    on_device = own and context.target.scheme.precision.static  # a GPU's float16 alone can open any gap
    least_gap = _GAP_DB if in_plugin or complaints(validation, context) else _WIDE_GAP_DB
    suspect = (in_plugin or on_device) and any(score.sqnr_db <= _CLOSE_DB - least_gap for score in validation.measured)
    if runner is None or not validation.measured or not (suspect or complaints(validation, context)):
        return None
    samples = context.data.validation.spread(runner.most_samples or len(context.data.validation))
    try:
        simulated = measure(artifact, graph, replace(context, target=replace(context.target, runner=None)), samples)
    except CannotCompare:
        return None
    actual, ideal = max(zip(validation.measured, simulated), key=lambda pair: _gap(*pair))
    if _gap(actual, ideal) < least_gap:
        return None
    try:
        faults = list(_faults(artifact, without_probes(graph), context, samples, runner))
    except (CannotCompare, CompileError):  # a backend need not take a graph whose every tensor is an output
        faults = []
    # Scaling at run time adds noise that the simulation lacks, and two ruined scores differ by chance.
    telling = ideal.sqnr_db >= RUINED_DB and all(n.precision is not Precision.DYNAMIC for n in graph.all_nodes())
    if not faults and not (telling and _gap(actual, ideal) >= _WIDE_GAP_DB):
        return None
    plugin = context.target.name if in_plugin else None
    return Divergence(runner.name, actual.name, actual.sqnr_db, ideal.sqnr_db, faults, plugin, on_device)


def _gap(actual: OutputScore, simulated: OutputScore) -> float:
    return min(simulated.sqnr_db, _CLOSE_DB) - actual.sqnr_db


def _faults(
    artifact: Artifact, graph: Graph, context: Context, samples: Samples, runner: Runner
) -> Iterator[tuple[Node, str]]:
    """Each op is simulated on the inputs that the runtime gave it, so that none answers for an earlier one."""
    sample = _worst_sample(artifact, graph, context, samples, runner)
    tapped = graph.copy()
    inner = (t for node in tapped.nodes for t in node.outputs if t.consumers and not t.exported)
    tapped.set_outputs([*tapped.outputs, *inner])
    with run_file(context.target.emit(tapped, context), tapped, context, sample, runner) as results:
        actual = next(results)
    apart, sources = _taken_apart(tapped)
    feeds = next(context.data.feeds(sample)) | {name: actual[source] for name, source in sources.items()}
    ideal = next(simulate(apart, [feeds]))
    for node in graph.nodes:
        if node.precision is not Precision.DYNAMIC and not node.bodies:
            faults = (_fault(t, ideal[t.name], actual[t.name]) for t in node.outputs if t.name in actual)
            if how := next(filter(None, faults), None):
                yield node, how


def _worst_sample(artifact: Artifact, graph: Graph, context: Context, samples: Samples, runner: Runner) -> Samples:
    """A kernel that wraps, say, is wrong only on the samples that leave its range."""

    def agreement(ideal: Feeds, actual: Feeds) -> float:
        return min(sqnr(ideal[k], actual[k]) if ideal[k].shape == actual[k].shape else math.inf for k in ideal)

    with run_file(artifact, graph, context, samples, runner) as results:
        scores = list(map(agreement, simulate(graph, context.data.feeds(samples)), results))
    return Samples((samples.loaders[int(np.argmin(scores))],))


def _taken_apart(tapped: Graph) -> tuple[Graph, dict[str, str]]:
    """A graph in which each node reads new inputs and does not round; and for each of those, the tensor to feed."""
    apart, sources = tapped.copy(), {}
    for tensor in apart.outputs:
        tensor.quant = None
        if tensor.consumers:
            fed = Tensor(apart.tensor_names.fresh(f"{tensor.name}/fed"), tensor.dtype, tensor.shape)
            redirect(tensor, fed)
            apart.inputs.append(fed)
            sources[fed.name] = tensor.name
    return apart, sources


def _fault(tensor: Tensor, ideal: Array, actual: Array) -> str | None:
    if ideal.shape != actual.shape:
        return f"gives the shape {actual.shape}, not {ideal.shape}"
    if tensor.quant and tensor.quant.dtype.itemsize == 1:
        errors = code_errors(ideal, actual, tensor.quant)
        errors = errors[(ideal != 0) | (errors > 0)]  # the zeros of a Relu would water the mean down
        return None if _HONEST.admits(errors) else f"is {describe_errors(errors)}"
    decibels = sqnr(ideal.clip(*tensor.quant.bounds) if tensor.quant else ideal, actual)
    return f"agrees to only {decibels:.1f} dB" if decibels < _CLOSE_DB else None
