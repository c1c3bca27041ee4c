"""The answers that a compiled file is compared with: the source's, on ONNX Runtime."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from qcompiler.data.inputs import Feeds
from qcompiler.frontends.interface import Interface
from qcompiler.frontends.onnx_file import Source
from qcompiler.ir import Graph, Tensor
from qcompiler.ir.sessions import RUNTIME_ERRORS, open_session
from qcompiler.scoring.simulation import CannotCompare, simulate
from qcompiler.support.errors import first_line


@dataclass(frozen=True)
class Reference:
    source: Source
    removed_inputs: Mapping[str, Tensor]  # frozen or cut off by a flag; the source still takes them
    interface: Interface
    stand_in: Graph | None = None  # our own float graph, for a source that ONNX Runtime cannot run
    _sessions: dict[tuple[str, ...], Any] = field(default_factory=dict)  # by the probes that they give

    @property
    def tensor_names(self) -> set[str]:
        return {name for node in self.source.model.graph.node for name in node.output}

    def afresh(self) -> "Reference":
        """With sessions of its own, which do not outlive it."""
        return Reference(self.source, self.removed_inputs, self.interface, self.stand_in)

    def answers(self, graph: Graph, samples: Iterable[Feeds]) -> Iterator[Feeds]:
        """The outputs and probes of `graph`, laid out as its own. Raises CannotCompare if the source does not run."""
        if self.stand_in is not None:
            yield from simulate(self.stand_in, map(self.interface.adapt, samples))
            return
        unfed = {name: _any_value(tensor) for name, tensor in self.removed_inputs.items()}
        for sample in samples:
            try:
                session = self._session(tuple(name for name in graph.scored if name not in graph.evidence))
                results = session.run(None, {k: np.require(v, requirements="C") for k, v in (sample | unfed).items()})
            except RUNTIME_ERRORS as error:
                raise CannotCompare(first_line(error)) from None
            outputs = self.interface.adapt({info.name: value for info, value in zip(session.get_outputs(), results)})
            yield outputs | {name: quant.dequantize(outputs[name]) for name, quant in graph.source_codes.items()}

    def accepts(self, graph: Graph, sample: Feeds) -> bool:
        try:
            next(self.answers(graph, [sample]))
        except CannotCompare:
            return False
        return True

    def _session(self, probes: tuple[str, ...]) -> Any:
        if probes not in self._sessions:
            model = onnx.ModelProto()
            model.CopyFrom(self.source.model)
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in probes)
            del model.graph.value_info[:]  # stale ones can stop ONNX Runtime
            self._sessions[probes] = open_session(model, self.source.arrays)
        return self._sessions[probes]


def _any_value(tensor: Tensor) -> Any:
    return np.ones(tensor.typical_shape, tensor.dtype) if tensor.value is None else tensor.value
