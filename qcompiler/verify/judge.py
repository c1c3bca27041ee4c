"""Comparing a compiled file, on its real runtime, with the source on ONNX Runtime."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from qcompiler._errors import InternalError, first_line
from qcompiler._files import scratch_folder, write_files
from qcompiler._target import Artifact, Target
from qcompiler.calibration.dataset import Dataset
from qcompiler.calibration.ports import Feeds
from qcompiler.calibration.samples import Samples
from qcompiler.frontends.interface import Interface
from qcompiler.frontends.onnx_file import Source
from qcompiler.ir import Graph, Tensor
from qcompiler.ir.probing import stored
from qcompiler.ir.rewriting import prune
from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session
from qcompiler.verify.parts import Scored, describe
from qcompiler.verify.probes import probes
from qcompiler.verify.resizing import at_a_second_size
from qcompiler.verify.running import nearest_installed, running
from qcompiler.verify.scoring import OutputScore, Tally
from qcompiler.verify.simulation import CannotCompare, simulate

_ENOUGH_VALUES = 16  # of a column, to know its level
_WORSE_AT_ANOTHER_SIZE_DB = 6.0  # less may be the luck of two samples


class Judge:
    """Knows the source, and which tensors tell how well each of its outputs survived."""

    def __init__(self, source: Source, gone: dict[str, Tensor], interface: Interface) -> None:
        self.source, self.gone, self.interface = source, gone, interface
        self.output_names = [info.name for info in source.model.graph.output]
        self.evidence: dict[str, list[Scored]] = {}
        self.stand_in: Graph | None = None  # our own float graph, for a source that ONNX Runtime cannot run

    @property
    def scored(self) -> dict[str, Scored]:
        return {item.name: item for items in self.evidence.values() for item in items}

    def study(self, graph: Graph, probing: bool = True) -> None:
        """Decide what to score. With `probing`, tensors before a TopK or the like become extra outputs."""
        written = {name for node in self.source.model.graph.node for name in node.output}
        before = probes(graph, written) if probing else {}
        self.evidence = {t.name: [describe(each) for each in before.get(t.name, [t])] for t in graph.outputs}
        graph.set_outputs(dict.fromkeys([*graph.outputs, *(t for tensors in before.values() for t in tensors)]))

    def without_probes(self, graph: Graph) -> Graph:
        if len(graph.outputs) == len(self.output_names):
            return graph
        bare = graph.copy()
        bare.set_outputs(bare.outputs[: len(self.output_names)])
        prune(bare)
        return bare

    def measure(
        self, artifact: Artifact, graph: Graph, target: Target, data: Dataset, samples: Samples
    ) -> list[OutputScore]:
        """Raises RuntimeFailure if the file does not run, and CannotCompare if the source does not."""
        resized = at_a_second_size(samples, data.ports, self._accepts)
        both = Samples(samples.loaders + resized.loaders)
        with self.run(artifact, graph, target, both) as results:
            expected = self.reference(both)
            ahead = [next(expected) for _ in range(min(len(both), 8))]  # while the child works
            pairs = _of_equal_shapes(graph, zip(itertools.chain(ahead, expected), results))
            if data.synthetic and not (data.real_verdict and samples is data.verdict):
                pairs = map(_where_defined, pairs)
            tallies = self._tallied(itertools.islice(pairs, len(samples)), data, samples)
            others = {name: tally.beside() for name, tally in tallies.items()}
            _count(others, pairs)
        return list(map(_with_second_size, self._scores(tallies), self._scores(others)))

    def score(self, pairs: Iterable[tuple[Feeds, Feeds]], data: Dataset) -> list[OutputScore]:
        """Each output's score, from what the source gives and what the file gives for each scored sample."""
        return self._scores(self._tallied(pairs, data, data.verdict))

    @contextmanager
    def run(self, artifact: Artifact, graph: Graph, target: Target, samples: Samples) -> Iterator[Iterator[Feeds]]:
        """The file's outputs on each sample, as real numbers, from the nearest runtime or else a simulation."""
        feeds = map(self.interface.adapt, samples)
        if (runner := nearest_installed(target.runner)) is None:
            yield simulate(graph, feeds)
            return
        with scratch_folder() as folder:
            model, names = folder / f"model{target.suffix}", [tensor.name for tensor in graph.outputs]
            write_files(model.parent, artifact.files(model.name), durable=False)
            with running(runner, model, (stored(graph, each) for each in feeds), names) as results:
                yield (_real(graph.outputs, result) for result in results)

    def reference(self, samples: Iterable[Feeds]) -> Iterator[Feeds]:
        """The source's outputs and probes, laid out as the compiled file's."""
        if self.stand_in is not None:
            yield from simulate(self.stand_in, map(self.interface.adapt, samples))
            return
        for sample in samples:
            unfed = {name: _stand_in(tensor) for name, tensor in self.gone.items()}
            try:
                names = [output.name for output in self._session.get_outputs()]
                results = self._session.run(
                    None, {k: np.require(v, requirements="C") for k, v in (sample | unfed).items()}
                )
            except RUNTIME_ERRORS as error:
                raise CannotCompare(first_line(error)) from None
            yield self.interface.adapt(dict(zip(names, results)))

    @cached_property
    def _session(self) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self.source.model)
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in self.scored if n not in self.output_names)
        del model.graph.value_info[:]  # stale ones can stop ONNX Runtime
        return open_session(model, self.source.arrays)

    def _accepts(self, sample: Feeds) -> bool:
        try:
            next(self.reference([sample]))
        except CannotCompare:
            return False
        return True

    def _tallied(self, pairs: Iterable[tuple[Feeds, Feeds]], data: Dataset, samples: Samples) -> dict[str, Tally]:
        guessed = data.guessed and not (data.real_verdict and samples is data.verdict)
        scored = {name: Scored.whole(name) for name in self.output_names} | self.scored
        tallies = {name: Tally(replace(each, trusts_variation=not guessed)) for name, each in scored.items()}
        _count(tallies, pairs)
        # A few samples may all be of one class, and one has no variation at all. Others show what the levels are.
        if not data.guessed and any(tallies[name].fewest_values < _ENOUGH_VALUES for name in self.scored):
            for wanted in self.reference(data.fit.spread(max(_ENOUGH_VALUES - len(samples), 0))):
                for name, tally in tallies.items():
                    tally.observe(wanted[name])
        return tallies

    def _scores(self, tallies: dict[str, Tally]) -> list[OutputScore]:
        return [_score(tallies[name], [tallies[item.name] for item in items]) for name, items in self.evidence.items()]


def _count(tallies: dict[str, Tally], pairs: Iterable[tuple[Feeds, Feeds]]) -> None:
    for wanted, actual in pairs:
        for name, tally in tallies.items():
            tally.add(wanted[name], actual[name])


def _score(own: Tally, evidence: Sequence[Tally]) -> OutputScore:
    first, parts = evidence[0], tuple(part for tally in evidence for part in tally.parts())
    agreement = first.agreeing / first.rows if first.rows and len(evidence) == 1 else None
    selected = None if first is own else min(part.sqnr_db for part in own.parts())
    return OutputScore(own.scored.name, parts, agreement, selected)


def _with_second_size(score: OutputScore, resized: OutputScore) -> OutputScore:
    if resized.sqnr_db >= score.sqnr_db - _WORSE_AT_ANOTHER_SIZE_DB:
        return score
    return replace(score, parts=(*score.parts, replace(resized.worst, resized=True)))


def _where_defined(pair: tuple[Feeds, Feeds]) -> tuple[Feeds, Feeds]:
    """Drawn inputs may lie outside the model's domain, as a Log's does. What a file makes of them does not matter."""
    wanted, actual = pair
    alike = [name for name, value in actual.items() if value.dtype.kind == "f" and value.shape == wanted[name].shape]
    return wanted, actual | {name: np.where(np.isfinite(wanted[name]), actual[name], np.nan) for name in alike}


def _of_equal_shapes(graph: Graph, pairs: Iterable[tuple[Feeds, Feeds]]) -> Iterator[tuple[Feeds, Feeds]]:
    for wanted, actual in pairs:
        for tensor in graph.outputs:
            if tensor.is_static and wanted[tensor.name].shape != actual[tensor.name].shape:
                shapes = f"{actual[tensor.name].shape}, not {wanted[tensor.name].shape}"
                raise InternalError(f"the compiled output '{tensor.name}' has the shape {shapes}")
        yield wanted, actual


def _real(outputs: Sequence[Tensor], result: Feeds) -> Feeds:
    return {t.name: t.quant.dequantize(result[t.name]) if t.quant else result[t.name] for t in outputs}


def _stand_in(tensor: Tensor) -> Any:
    return np.ones(tensor.typical_shape, tensor.dtype) if tensor.value is None else tensor.value
