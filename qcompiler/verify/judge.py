"""Comparing a compiled file, on its real runtime, with the source on ONNX Runtime."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from qcompiler._errors import InternalError, first_line
from qcompiler._files import scratch_folder, write_files
from qcompiler._target import Artifact, Target
from qcompiler.calibration.ports import Feeds
from qcompiler.calibration.samples import Samples
from qcompiler.frontends.interface import Interface
from qcompiler.frontends.onnx_file import Source
from qcompiler.ir import Graph, Tensor
from qcompiler.ir.probing import stored
from qcompiler.ir.rewriting import prune
from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session
from qcompiler.verify.parts import Scored, describe, probes
from qcompiler.verify.running import running
from qcompiler.verify.scoring import OutputScore, Tally


class SourceFails(Exception):
    """ONNX Runtime cannot run the source on these samples, so there is nothing to compare with."""


class Judge:
    """Knows the source, and which tensors tell how well each of its outputs survived."""

    def __init__(self, source: Source, gone: dict[str, Tensor], interface: Interface) -> None:
        self.source, self.gone, self.interface = source, gone, interface
        self.output_names = [info.name for info in source.model.graph.output]
        self.evidence: dict[str, list[Scored]] = {}

    @property
    def scored(self) -> dict[str, Scored]:
        return {item.name: item for items in self.evidence.values() for item in items}

    def study(self, graph: Graph, exact: bool) -> None:
        """Decide what to score. Tensors before a TopK or the like become extra outputs of the graph."""
        written = {name for node in self.source.model.graph.node for name in node.output}
        before = {} if exact else probes(graph, written)
        self.evidence = {t.name: [describe(each) for each in before.get(t.name, [t])] for t in graph.outputs}
        graph.set_outputs(dict.fromkeys([*graph.outputs, *(t for tensors in before.values() for t in tensors)]))

    def without_probes(self, graph: Graph) -> Graph:
        if len(graph.outputs) == len(self.output_names):
            return graph
        bare = graph.copy()
        bare.set_outputs(bare.outputs[: len(self.output_names)])
        prune(bare)
        return bare

    def measure(self, artifact: Artifact, graph: Graph, target: Target, samples: Samples) -> list[OutputScore]:
        """Raises RuntimeFailure if the file does not run, and SourceFails if the source does not."""
        with self.run(artifact, graph, target, samples) as results:
            expected = self.reference(samples)
            ahead = [next(expected) for _ in range(min(len(samples), 8))]  # while the child works
            return self.score(_of_equal_shapes(graph, zip(itertools.chain(ahead, expected), results)))

    def score(self, pairs: Iterable[tuple[Feeds, Feeds]]) -> list[OutputScore]:
        """Each output's score, from what the source gives and what the file gives for each sample."""
        tallies = {name: Tally(scored) for name, scored in self.scored.items()}
        for wanted, actual in pairs:
            for name, tally in tallies.items():
                tally.add(wanted[name], actual[name])
        return [self._score(name, [tallies[item.name] for item in items]) for name, items in self.evidence.items()]

    @contextmanager
    def run(self, artifact: Artifact, graph: Graph, target: Target, samples: Samples) -> Iterator[Iterator[Feeds]]:
        """The file's outputs on each sample, as real numbers."""
        assert target.runner is not None
        feeds = (stored(graph, self.interface.adapt(sample)) for sample in samples)
        with scratch_folder() as folder:
            model = folder / f"model{target.suffix}"
            write_files(model.parent, artifact.files(model.name), durable=False)
            with running(target.runner, model, feeds, [tensor.name for tensor in graph.outputs]) as results:
                yield (_real(graph.outputs, result) for result in results)

    def reference(self, samples: Iterable[Feeds]) -> Iterator[Feeds]:
        """The source's outputs and probes, laid out as the compiled file's."""
        for sample in samples:
            unfed = {name: _stand_in(tensor) for name, tensor in self.gone.items()}
            try:
                names = [output.name for output in self._session.get_outputs()]
                results = self._session.run(
                    None, {k: np.require(v, requirements="C") for k, v in (sample | unfed).items()}
                )
            except RUNTIME_ERRORS as error:
                raise SourceFails(first_line(error)) from None
            yield self.interface.adapt(dict(zip(names, results)))

    @cached_property
    def _session(self) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self.source.model)
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in self.scored if n not in self.output_names)
        del model.graph.value_info[:]  # stale ones can stop ONNX Runtime
        return open_session(model, self.source.arrays)

    @staticmethod
    def _score(name: str, tallies: Sequence[Tally]) -> OutputScore:
        first = tallies[0]
        agreement = first.agreeing / first.rows if first.rows and len(tallies) == 1 else None
        parts = tuple(part for tally in tallies for part in tally.parts())
        return OutputScore(name, parts, agreement, probed=first.scored.name != name)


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
