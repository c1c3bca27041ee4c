"""Embeddings, which are judged by the neighbours that they find."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from qcompiler.data.framing import Frame
from qcompiler.data.inputs import Feeds
from qcompiler.data.labels import Label, Text
from qcompiler.ir import Array
from qcompiler.tasks.probabilities import finite
from qcompiler.tasks.task import Model, Task, Unsuitable
from qcompiler.tasks.tokens import real_tokens

_NAMED_AS_EMBEDDINGS = re.compile(r"(?i)embed|last_hidden|pooler")
_NEIGHBOURS = 10
_FEWEST_FEATURES = 16
_LARGEST_SHARE = 0.75
Record = tuple[Array, Array | str]  # a vector, with the source's or with a label


class Embed(Task):
    """Against the source: how many of a sample's nearest are still found. With labels: if the nearest shares one."""

    name = "embed"
    metric = "neighbour recall"
    label_kind = "text"
    folds = 16
    least_spread = 0.5

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        ranks = {name: y.ndim for name, (y, *_) in model.examples.items() if y.dtype.kind == "f" and y.size > 1}
        if not ranks:
            raise Unsuitable("it needs an output that holds a vector for each sample or token")
        self.output = min(ranks, key=lambda name: (not _NAMED_AS_EMBEDDINGS.search(name), ranks[name]))
        self.judged = [self.output] if ranks[self.output] != 3 else []  # each token's own vector may be used too

    def is_evident(self) -> bool:
        examples = self.model.examples[self.output]
        if examples[0].ndim not in (2, 3) or examples[0].shape[-1] < _FEWEST_FEATURES:
            return False
        unit = examples[0].ndim == 2 and np.allclose(np.linalg.norm(np.concatenate(examples), axis=-1), 1, atol=1e-3)
        return bool(unit or _NAMED_AS_EMBEDDINGS.search(self.output))

    def read(self, outputs: Feeds, inputs: Feeds) -> Array:
        output = finite(outputs[self.output]).astype(np.float64)
        return _unit(output[real_tokens(output, inputs)].mean(0) if output.ndim == 3 else output.ravel())

    def truths(self, labels: Sequence[Label], frames: Sequence[Frame]) -> list[str] | None:
        """Where one label has nearly all samples, any neighbour shares it; where each has one, none can."""
        texts = [label.text for label in labels if isinstance(label, Text)]
        return texts if 1 < max(Counter(texts).values()) <= _LARGEST_SHARE * len(texts) else None

    def compare(self, answer: Array, truth: Array | str) -> Record:
        return answer, truth

    def total(self, records: Sequence[Record]) -> float:
        vectors, truths = map(np.array, zip(*records))
        if truths.dtype.kind == "U":
            return float(100 * np.mean(truths[_nearest(vectors, 1)[:, 0]] == truths))
        count = min(_NEIGHBOURS, max(len(records) // 4, 1))
        found, wanted = _nearest(vectors, count), _nearest(truths, count)
        return float(100 * (found[:, :, None] == wanted[:, None]).any(-1).mean())

    def total_expected(self, records: Sequence[Record]) -> float:
        """The cosine of what tells the samples apart. What all share finds no neighbour."""
        vectors, sources = map(np.array, zip(*records))
        if len(records) > 2:
            vectors, sources = _unit(vectors - vectors.mean(0)), _unit(sources - sources.mean(0))
        return float(100 * (vectors * sources).sum(-1).mean())

    def details(self, expected: Sequence[Record]) -> dict[str, float]:
        return {"cosine": float(np.mean([np.dot(vector, source) for vector, source in expected]))}


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def _nearest(vectors: Array, count: int) -> Array:
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    return np.argpartition(-cosines, count - 1, axis=-1)[:, :count]
