"""Recognizers of speech or of written lines, whose frames are decoded by CTC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qcompiler.data.framing import Frame
from qcompiler.data.inputs import Feeds
from qcompiler.data.labels import Label, Text
from qcompiler.ir import Array
from qcompiler.support.errors import UsageError
from qcompiler.tasks import probabilities as odds
from qcompiler.tasks.task import Model, Task, Unsuitable

_FEWEST_FRAMES = 8
_BLANK_SHARE = 0.3  # of the frames, at least
_DRAWS = 16
_SPACES = str.maketrans("▁|", "  ")  # SentencePiece's, and wav2vec 2.0's


class Speech(Task):
    """An answer is a row of probabilities for each frame. The metric is 100 less the character error rate."""

    name = "speech"
    metric = "character accuracy"
    label_kind = "text"
    least_delivered = 0.3
    least_spread = 1.0

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        outputs = [name for name, (y, *_) in model.examples.items() if y.dtype.kind == "f" and y.squeeze().ndim == 2]
        if not outputs:
            raise Unsuitable("it needs an output with a score for each frame and character, one sequence at a time")
        self.output = max(outputs, key=lambda name: model.last_ops[name] in ("Softmax", "LogSoftmax"))
        self.judged = [self.output]
        self.examples = np.concatenate([y.reshape(-1, y.shape[-1]) for y in model.examples[self.output]])
        self.scores = odds.Scores.of(self.examples, model.last_ops[self.output])
        self.wins = np.bincount(self.examples.argmax(-1), minlength=self.examples.shape[-1])
        self.blank = int(self.wins.argmax()) if self._has_blank() else 0
        self.alphabet = self._alphabet()

    def _has_blank(self) -> bool:
        return self.wins.argmax() in (0, len(self.wins) - 1) and self.wins.max() >= _BLANK_SHARE * self.wins.sum()

    def _alphabet(self) -> list[str] | None:
        """A list may leave out the blank, and PaddleOCR's also the space that comes last."""
        names, classes = [name.translate(_SPACES) or " " for name in self.model.class_names], len(self.wins)
        names += [" "] * (len(names) == classes - 2)
        if len(names) == classes - 1:
            names.insert(self.blank, "")
        return names if len(names) == classes else None

    def is_evident(self) -> bool:
        """A blank wins most frames, and characters come as spikes. A tagger looks alike, but reads integers."""
        winners, frames = self.examples.argmax(-1), len(self.examples) / len(self.model.examples[self.output])
        spoken = winners != self.blank
        spikes = np.count_nonzero(spoken[1:] & (winners[1:] != winners[:-1]))
        are_scores = odds.sum_to_one(self.examples) or odds.have_clear_winners(self.examples)
        reads_signal = self.model.inputs[0].dtype.kind == "f"
        spiky = np.count_nonzero(self.wins) > 3 and 3 * spikes > spoken.sum()
        return reads_signal and frames >= _FEWEST_FRAMES and are_scores and self._has_blank() and bool(spiky)

    def read(self, outputs: Feeds, inputs: Feeds) -> Array:
        output = outputs[self.output]
        return self.scores.probabilities(output.reshape(-1, output.shape[-1]))

    def _decoded(self, path: Array) -> str:
        classes = path[(np.diff(path, prepend=-1) != 0) & (path != self.blank)]
        if self.alphabet is None:
            return "".join(chr(0x10000 + number) for number in classes)
        return " ".join("".join(self.alphabet[number] for number in classes).split())

    def as_truth(self, answer: Array) -> str:
        return self._decoded(answer.argmax(-1))

    def truths(self, labels: Sequence[Label], frames: Sequence[Frame]) -> list[str] | None:
        texts = [label for label in labels if isinstance(label, Text) and not label.from_folder]
        if not texts:
            return None
        if self.alphabet is None:
            raise UsageError(f"{texts[0].where}: transcripts need the {len(self.wins)} characters, from --labels")
        letters = "".join(name for name in self.alphabet if not name.startswith(("<", "[")))
        case = str.upper if letters.isupper() else str.lower if letters.islower() else str
        return [" ".join(case(label.text).split()) for label in texts]

    def compare(self, answer: Array, truth: str) -> Array:
        return _errors(self.as_truth(answer), truth)

    def total(self, records: Sequence[Array]) -> float:
        characters, errors = np.sum(records, 0)[:2]
        return float(100 * (1 - errors / max(characters, 1)))

    def decisions(self, truth: str) -> float:
        return len(truth)

    def expect(self, answer: Array, source: Array) -> Array:
        """Against transcripts that are drawn from the source's probabilities. The last four are against its best."""
        draws = np.random.default_rng(0).random((_DRAWS, len(source)))
        paths = np.array([np.searchsorted(row, each * row[-1]) for row, each in zip(source.cumsum(-1), draws.T)]).T
        heard, best = self.as_truth(answer), self.as_truth(source)
        drawn = np.mean([_errors(heard, self._decoded(path)) for path in paths], 0)
        return np.concatenate([drawn, _errors(heard, best), _errors(heard.split(), best.split())])

    def details(self, expected: Sequence[Array]) -> dict[str, float]:
        *_, characters, wrong_characters, words, wrong_words = np.sum(expected, 0)
        rates = {"CER %": 100 * wrong_characters / max(characters, 1), "WER %": 100 * wrong_words / max(words, 1)}
        return {name: float(rate) for name, rate in rates.items() if self.alphabet or name == "CER %"}

    def show(self, answer: Array) -> dict[str, Any]:
        text = self.as_truth(answer)
        return {"lines": [text if self.alphabet else " ".join(str(ord(each) - 0x10000) for each in text)]}


def _errors(heard: Sequence[str], truth: Sequence[str]) -> Array:
    from rapidfuzz.distance import Levenshtein  # only this task pays for it

    return np.array([len(truth), Levenshtein.distance(heard, truth)])
